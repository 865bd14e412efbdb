//! Instants and durations, in the notation of Kubernetes.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Moment(Timestamp);

impl Moment {
    /// How long after `earlier` this is; zero if it is before.
    pub fn since(self, earlier: Self) -> Duration {
        self.0
            .duration_since(earlier.0)
            .try_into()
            .unwrap_or_default()
    }

    /// KubeRay rewrites the conditions on its objects with whole seconds.
    pub fn whole_seconds(self) -> Self {
        Timestamp::from_second(self.0.as_second()).map_or(self, Self)
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<Timestamp> for Moment {
    fn from(time: Timestamp) -> Self {
        Self(Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        self.0
            .checked_add(duration)
            .unwrap_or(Timestamp::MAX)
            .into()
    }
}

/// A positive duration in Go's notation, such as `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Span(pub Duration);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<kube::core::Duration>() {
            Ok(span) if !span.is_negative() && !Duration::from(span).is_zero() => {
                Ok(Self(span.into()))
            }
            _ => Err(format!(
                "{text:?} is not a positive duration such as 90s, 10m or 1h30m"
            )),
        }
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

/// The same, or zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SpanOrZero(pub Duration);

impl TryFrom<String> for SpanOrZero {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse::<kube::core::Duration>() {
            Ok(span) if !span.is_negative() => Ok(Self(span.into())),
            _ => Err(format!(
                "{text:?} is not a duration such as 0s, 10m or 1h30m"
            )),
        }
    }
}

impl From<SpanOrZero> for String {
    fn from(span: SpanOrZero) -> Self {
        Span(span.0).to_string()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signed = SignedDuration::try_from(self.0).unwrap_or(SignedDuration::MAX);
        f.write_str(&format!("{signed:#}").replace(' ', ""))
    }
}
