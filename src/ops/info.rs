//! The operators' declarations, as users read them.

use serde::Serialize;

use super::{GROUPS, Operator, Parameter, ParameterKind, Presence, Takes};

/// What an operator does and takes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OperatorInfo {
    /// The value of `op` in a pipeline file.
    pub name: &'static str,
    /// What the operator does.
    pub summary: &'static str,
    /// The operator's heading in the reference, such as `"Colour"`.
    pub group: &'static str,
    /// Parameters that show the operator well on a picture of about 200 pixels, as the inside of a TOML inline table.
    pub example: &'static str,
    /// The pictures that it takes, in words, unless it takes any depth and any bands.
    pub takes: Option<&'static str>,
    /// The operator's parameters.
    pub parameters: Vec<ParameterInfo>,
}

/// One parameter of an operator.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ParameterInfo {
    /// The parameter's key in a pipeline file.
    pub name: &'static str,
    /// What the parameter means.
    pub summary: &'static str,
    /// The values that the parameter takes, in words.
    pub values: String,
    /// Whether the parameter must be given.
    pub required: bool,
    /// What stands in where the parameter is left out, as written in a pipeline file.
    pub default: Option<&'static str>,
}

/// Every operator.
pub fn operators() -> Vec<OperatorInfo> {
    let describe = |group, operator: &Operator| OperatorInfo {
        group,
        example: operator.example,
        name: operator.name,
        takes: match operator.takes {
            Takes::Any => None,
            Takes::Colours => Some("It takes RGB or grey of any depth."),
            Takes::EightBits => Some("It works on 8 bits, to which RGB or grey of whole numbers is rounded."),
        },
        summary: operator.summary,
        parameters: operator.parameters.iter().map(describe_parameter).collect(),
    };
    GROUPS
        .iter()
        .flat_map(|&(group, operators)| operators.iter().map(move |operator| describe(group, operator)))
        .collect()
}

fn describe_parameter(parameter: &Parameter) -> ParameterInfo {
    ParameterInfo {
        name: parameter.name,
        summary: parameter.summary,
        values: parameter.kind.to_string(),
        required: matches!(parameter.presence, Presence::Required),
        default: match parameter.presence {
            Presence::Default(text) => Some(text),
            Presence::Required | Presence::Optional => None,
        },
    }
}

impl std::fmt::Display for ParameterKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Numbers { domain, counts: [1] } => write!(f, "{domain}"),
            Self::Numbers { domain, counts: [] } => write!(f, "a list of values, each {domain}"),
            Self::Numbers { domain, counts } => {
                let counts: Vec<_> = counts.iter().map(usize::to_string).collect();
                write!(f, "{} values, each {domain}", counts.join(" or "))
            }
            Self::Range(domain) => write!(f, "`[low, high]`, each {domain}"),
            Self::Choice(names) => write!(f, "`{}`", names.join("`, `")),
            Self::Odd(1) => f.write_str("an odd number from 1 to 255"),
            Self::Odd(_) => f.write_str("1 or 2 values, each an odd number from 1 to 255"),
            Self::ColourOr(word) => write!(f, "{}; or `{word}`", Self::COLOUR),
            Self::Special(words) => f.write_str(words),
            Self::Flag => f.write_str("`true` or `false`"),
        }
    }
}
