//! `feedmill ops`: describes the operators, and writes their reference page.

use crate::{OperatorInfo, ParameterInfo};

use super::{CommandError, CommandResult, gallery, terminal};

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
    /// Writes the reference page's pictures into this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["json", "markdown"])]
    pictures: Option<std::path::PathBuf>,
}

/// The beginning of the reference page.
const INTRODUCTION: &str = "# Operators

`feedmill ops --markdown` writes this page, and `feedmill ops --pictures docs/operators` its pictures. Where torchvision v2
has an operator, the parameters and results are its own on a Pillow image. Any number may be a draw, and any operator
may have `id`, `from`, `draws` and `per`: see [the pipeline file](pipeline-file.md). [Pixels](pixels.md) says how exact
the results are, and [your own operators](own-operators.md) explains the last two.

Each picture shows the operator's example on this one. A box is drawn where the operator moves it.

![The original](operators/original.jpg)";

pub fn main(args: &Args) -> CommandResult {
    let mut operators = crate::operators();
    if let Some(name) = &args.name {
        let nearest = operators.iter().map(|op| op.name).min_by_key(|known| strsim::levenshtein(known, name));
        operators.retain(|operator| operator.name.eq_ignore_ascii_case(name));
        if operators.is_empty() {
            return Err(CommandError::usage(format_args!(
                "unknown operator `{name}`\n  help: did you mean `{}`?",
                nearest.unwrap_or_default()
            )));
        }
    }
    if let Some(folder) = &args.pictures {
        return gallery::write(&operators, folder);
    }
    if args.json {
        return terminal::print_json(&operators);
    }
    let text =
        |describe: fn(&OperatorInfo) -> String| operators.iter().map(describe).collect::<Vec<_>>().join("\n");
    terminal::print(match (args.markdown, &args.name) {
        (true, _) => page(&operators),
        (false, Some(_)) => text(details),
        (false, None) => text(|operator| format!("{:20} {}", operator.name, operator.summary)),
    })
}

fn default_text(parameter: &ParameterInfo) -> String {
    parameter
        .default
        .map_or(if parameter.required { "required" } else { "none" }.into(), |value| format!("`{value}`"))
}

/// What an operator does, and which pictures it takes.
fn description(operator: &OperatorInfo) -> String {
    operator.takes.map_or(operator.summary.into(), |takes| format!("{} {takes}", operator.summary))
}

/// An operator with its parameters, for the terminal.
fn details(operator: &OperatorInfo) -> String {
    let mut text = format!("{}: {}", operator.name, description(operator));
    for parameter in &operator.parameters {
        let ParameterInfo { name, summary, values, .. } = parameter;
        let default = default_text(parameter);
        text += &format!("\n\n  {name}: {summary}\n    values: {values}\n    default: {default}");
    }
    text
}

/// The reference page, in Markdown.
fn page(operators: &[OperatorInfo]) -> String {
    let groups = || operators.chunk_by(|a, b| a.group == b.group);
    let link = |operator: &OperatorInfo| format!("[`{0}`](#{0})", operator.name);
    let contents = groups().map(|group| {
        format!("\n- {}: {}", group[0].group, group.iter().map(link).collect::<Vec<_>>().join(", "))
    });
    let sections = groups()
        .map(|group| format!("\n\n## {}{}", group[0].group, group.iter().map(section).collect::<String>()));
    format!("{INTRODUCTION}\n") + &contents.chain(sections).collect::<String>()
}

/// An operator's section of the reference page.
fn section(operator: &OperatorInfo) -> String {
    let OperatorInfo { name, example, .. } = operator;
    let summary = description(operator);
    let example = if example.is_empty() { String::new() } else { format!(" `{example}`") };
    let mut text = format!(
        "\n\n### `{name}`\n\n{summary}\n\n![{name}](operators/{name}.jpg){example}\n\n\
         | Parameter | Values | Default | Meaning |\n| --- | --- | --- | --- |"
    );
    for parameter in &operator.parameters {
        let ParameterInfo { name, summary, values, .. } = parameter;
        text += &format!("\n| `{name}` | {values} | {} | {summary} |", default_text(parameter));
    }
    text
}
