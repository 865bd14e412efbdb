//! The schemas of values that are stored as text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::model::quantity::Quantity;
use crate::model::resources::Resources;
use crate::model::time::{Moment, Span, SpanOrZero};
use crate::model::upgrade::MaxUnavailable;

impl JsonSchema for Moment {
    fn schema_name() -> Cow<'static, str> {
        "Moment".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let rule = format!("{IS_DURATION} && duration(self) >= duration('1ms')");
        duration(&rule, "a positive duration such as 90s, 10m or 1h30m")
    }
}

impl JsonSchema for SpanOrZero {
    fn schema_name() -> Cow<'static, str> {
        "SpanOrZero".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        duration(IS_DURATION, "a duration such as 0s, 10m or 1h30m")
    }
}

pub const IS_DURATION: &str = "self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+$')";

fn duration(rule: &str, what: &str) -> Schema {
    let message = format!("must be {what}; there is no unit for days");
    json_schema!({
        "type": "string",
        "maxLength": 32,
        "x-kubernetes-validations": [{"rule": rule, "message": message}],
    })
}

impl JsonSchema for MaxUnavailable {
    fn schema_name() -> Cow<'static, str> {
        "MaxUnavailable".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let rule = "type(self) == int ? self >= 0 && self <= 1000000 : self.matches('^(100|[1-9]?[0-9])%$')";
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "x-kubernetes-validations": [{"rule": rule, "message": Self::RULE}],
        })
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}

impl JsonSchema for Resources {
    fn schema_name() -> Cow<'static, str> {
        "Resources".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        BTreeMap::<String, Quantity>::json_schema(generator)
    }
}
