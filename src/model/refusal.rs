//! A refusal is remembered with what was asked. raygate is told no pool's size, and each refusal bounds it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::domain::Domain;
use super::quantity::Quantity;
use super::time::Moment;

/// The latest refusal of a round, or of a round in one domain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Refusal {
    /// The name of the request.
    pub request: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<Domain>,
    /// One for each shape that may have been too much.
    pub ceilings: Vec<Ceiling>,
    /// When raygate asks again although nothing has changed. Absent if it does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat_at: Option<Moment>,
}

/// Amounts of a shape's accelerator, or else of CPUs, on the nodes that suit it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Ceiling {
    /// The id of the shape.
    pub shape: String,
    /// What all pods together cannot have.
    pub too_much: Quantity,
    /// The least of that in a row of refusals.
    pub lowest: Quantity,
    /// What the round would come to if no other pod were there.
    pub alone: Quantity,
    /// The most that the working nodes have had, in a row of refusals.
    pub capacity: Quantity,
}

impl Ceiling {
    /// Keeps what an earlier refusal has shown of the pool's size, as far as that still holds.
    pub fn follow(&mut self, earlier: &Self) {
        if earlier.lowest > self.capacity {
            self.lowest = self.lowest.min(earlier.lowest);
        }
        if earlier.capacity < self.lowest {
            self.capacity = self.capacity.max(earlier.capacity);
        }
    }

    /// Whether nodes have come since, which show that it no longer holds.
    pub fn is_passed(&self, capacity: Quantity) -> bool {
        capacity > self.capacity && capacity >= self.too_much
    }
}

impl Refusal {
    /// Whether it would have fitted but for other pods, for all that is known.
    pub fn blames_others(&self) -> bool {
        self.ceilings
            .iter()
            .any(|ceiling| ceiling.alone < ceiling.lowest)
    }

    pub fn ceiling_of(&self, shape_id: &str) -> Option<&Ceiling> {
        self.ceilings
            .iter()
            .find(|ceiling| ceiling.shape == shape_id)
    }

    pub fn is_due(&self, now: Moment) -> bool {
        self.repeat_at.is_some_and(|at| at <= now)
    }
}
