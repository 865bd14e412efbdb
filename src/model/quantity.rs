//! Kubernetes quantities, exact to the thousandth that the API server rounds resources to.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use crate::model::Count;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Quantity {
    thousandths: u128,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a resource quantity such as 500m, 2 or 16Gi")]
pub struct BadQuantity(String);

const BINARY: [(&str, u32); 6] = [
    ("Ei", 60),
    ("Pi", 50),
    ("Ti", 40),
    ("Gi", 30),
    ("Mi", 20),
    ("Ki", 10),
];
const DECIMAL: [(&str, i32); 10] = [
    ("n", -9),
    ("u", -6),
    ("m", -3),
    ("", 0),
    ("k", 3),
    ("M", 6),
    ("G", 9),
    ("T", 12),
    ("P", 15),
    ("E", 18),
];

impl Quantity {
    pub const LEAST: Self = Self { thousandths: 1 };
    pub const ONE: Self = Self { thousandths: 1000 };

    /// Zero if it is negative.
    pub fn from_thousandths(amount: i64) -> Self {
        Self {
            thousandths: amount.try_into().unwrap_or_default(),
        }
    }

    pub fn is_zero(self) -> bool {
        self.thousandths == 0
    }

    pub fn whole(self) -> u32 {
        (self.thousandths / 1000).to_count()
    }

    pub fn thousandths(self) -> i64 {
        self.thousandths.try_into().unwrap_or(i64::MAX)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            thousandths: self.thousandths.saturating_add(other.thousandths),
        }
    }

    /// Zero if `other` is more.
    pub fn minus(self, other: Self) -> Self {
        Self {
            thousandths: self.thousandths.saturating_sub(other.thousandths),
        }
    }

    /// The amount as a decimal number of `unit`s, rounded up to three places.
    pub fn in_units_of(self, unit: u64) -> String {
        let thousandths = self.thousandths.div_ceil(unit.into());
        let text = format!("{}.{:03}", thousandths / 1000, thousandths % 1000);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    }

    /// How often `each` goes into it.
    pub fn how_many(self, each: Self) -> u32 {
        let times = self.thousandths.checked_div(each.thousandths);
        times
            .and_then(|times| times.try_into().ok())
            .unwrap_or(u32::MAX)
    }

    /// One of so many equal parts, rounded up.
    pub fn part(self, parts: u32) -> Self {
        Self {
            thousandths: self.thousandths.div_ceil(parts.into()),
        }
    }

    pub fn times(self, count: u32) -> Self {
        Self {
            thousandths: self.thousandths.saturating_mul(count.into()),
        }
    }
}

impl std::iter::Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Self::plus)
    }
}

fn thousandths(text: &str) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let (twos, tens) = if let Some((_, twos)) = BINARY.iter().find(|(name, _)| *name == suffix) {
        (*twos, 0)
    } else if let Some((_, tens)) = DECIMAL.iter().find(|(name, _)| *name == suffix) {
        (0, *tens)
    } else {
        (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)
    };
    let scaled = digits.checked_mul(1 << twos)?;
    let tens = tens
        .checked_add(3)?
        .checked_sub(i32::try_from(fraction.len()).ok()?)?;
    let power = 10u128.checked_pow(tens.unsigned_abs());
    if tens >= 0 {
        scaled.checked_mul(power?)
    } else {
        Some(scaled.div_ceil(power.unwrap_or(u128::MAX)))
    }
}

impl FromStr for Quantity {
    type Err = BadQuantity;

    fn from_str(text: &str) -> Result<Self, BadQuantity> {
        let thousandths =
            thousandths(text.trim()).ok_or_else(|| BadQuantity(crate::names::clip(text, 40)))?;
        Ok(Self { thousandths })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.thousandths.is_multiple_of(1000) {
            return write!(f, "{}m", self.thousandths);
        }
        let whole = self.thousandths / 1000;
        // Ki is left out so that 1024 CPUs read as 1024.
        match BINARY[..5]
            .iter()
            .find(|(_, twos)| whole > 0 && whole.trailing_zeros() >= *twos)
        {
            Some((suffix, twos)) => write!(f, "{}{suffix}", whole >> twos),
            None if whole > 0 && whole.is_multiple_of(1_000_000_000) => {
                write!(f, "{}G", whole / 1_000_000_000)
            }
            None if whole > 0 && whole.is_multiple_of(1_000_000) => {
                write!(f, "{}M", whole / 1_000_000)
            }
            None => write!(f, "{whole}"),
        }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            number => number.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (text, canonical) in [
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("0.5", "500m"),
            (".5", "500m"),
            ("+2.", "2"),
            ("1000m", "1"),
            ("2e3", "2000"),
            ("1E3", "1000"),
            ("1E", "1000000000G"),
            ("5000M", "5G"),
            ("1.5G", "1500M"),
            ("1n", "1m"),
            ("1e-99", "1m"),
            ("0", "0"),
        ] {
            assert_eq!(
                text.parse::<Quantity>().unwrap().to_string(),
                canonical,
                "{text}"
            );
        }
        assert_eq!(
            serde_json::from_str::<Quantity>("0.25")
                .unwrap()
                .to_string(),
            "250m"
        );
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "Gi", "1GB", "1gi", "-1", "1.2.3", "1e", "1e999", "1 Gi"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn printing_and_parsing_agree(base in any::<u32>(), shift in 0..50u32, scale in prop::sample::select(vec![1u128, 1000])) {
            let quantity = Quantity { thousandths: (u128::from(base) << shift) * scale };
            prop_assert_eq!(quantity.to_string().parse::<Quantity>().unwrap(), quantity);
        }

        #[test]
        fn any_text_is_parsed_or_refused(text in "[0-9.+eEKMGimn-]{0,45}") {
            if let Ok(quantity) = text.parse::<Quantity>() {
                prop_assert_eq!(quantity.to_string().parse::<Quantity>().unwrap(), quantity);
            }
        }
    }
}
