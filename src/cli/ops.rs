//! `feedmill ops`

use feedmill::{OperatorInfo, ParameterInfo};

use crate::{Failure, Outcome, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// One operator, to be shown with its parameters
    name: Option<String>,
    /// Prints a list of objects
    #[arg(long)]
    json: bool,
    /// Prints the reference page
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

const INTRODUCTION: &str = "# Operators

`feedmill ops --markdown` writes this page. Names, parameters and results are those of torchvision v2 on a Pillow
image. Any number may be a draw, and any operator may have an `id` and a `from`: see
[the pipeline file](pipeline-file.md).";

pub fn main(args: &Args) -> Outcome {
    let mut operators = feedmill::operators();
    if let Some(name) = &args.name {
        let nearest = operators.iter().map(|op| op.name).min_by_key(|known| strsim::levenshtein(known, name));
        operators.retain(|operator| operator.name.eq_ignore_ascii_case(name));
        if operators.is_empty() {
            return Err(Failure::call(format_args!(
                "unknown operator `{name}`\n  help: did you mean `{}`?",
                nearest.unwrap_or_default()
            )));
        }
    }
    if args.json {
        return terminal::print_json(&operators);
    }
    let text = |each: fn(&OperatorInfo) -> String| operators.iter().map(each).collect::<Vec<_>>().join("\n");
    terminal::print(match (args.markdown, &args.name) {
        (true, _) => format!("{INTRODUCTION}\n{}", text(section)),
        (false, Some(_)) => text(details),
        (false, None) => text(|operator| format!("{:20} {}", operator.name, operator.summary)),
    })
}

fn default(parameter: &ParameterInfo) -> String {
    parameter
        .default
        .map_or(if parameter.required { "required" } else { "none" }.into(), |value| format!("`{value}`"))
}

fn details(operator: &OperatorInfo) -> String {
    operator.parameters.iter().fold(format!("{}: {}", operator.name, operator.summary), |text, at| {
        format!(
            "{text}\n\n  {}: {}\n    values: {}\n    default: {}",
            at.name,
            at.summary,
            at.values,
            default(at)
        )
    })
}

fn section(operator: &OperatorInfo) -> String {
    let head = "| Parameter | Values | Default | Meaning |\n| --- | --- | --- | --- |";
    operator
        .parameters
        .iter()
        .fold(format!("\n## `{}`\n\n{}\n\n{head}", operator.name, operator.summary), |text, at| {
            format!("{text}\n| `{}` | {} | {} | {} |", at.name, at.values, default(at), at.summary)
        })
}
