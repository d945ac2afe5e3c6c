//! The operators that hold a list of others: `one_of`, `sequence` and `some_of`.

use crate::base::error::{Result, error};
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::ops::planner::CallContext;
use crate::plan::Chain;

const OPS: Parameter = required(
    "ops",
    ParameterKind::Special("a list of operators"),
    "Each takes and gives one image, and keeps its own `p`.",
);

const WEIGHTS: Parameter = optional(
    "weights",
    numbers(real(0.0, 1e9), &[]),
    "One for each operator. By default all are equally likely.",
);

fn check_weights(args: &CallArgs) -> Result<()> {
    let weights = args.numbers("weights");
    let ops = args.call.children.len();
    if weights.is_empty() || (weights.len() == ops && weights.iter().any(|&weight| weight > 0.0)) {
        return Ok(());
    }
    Err(error!(Spec, "`weights` must be {ops} numbers, one for each operator and not all 0"))
}

pub const ONE_OF: Operator = Operator {
    name: "one_of",
    summary: "Runs one of several operators.",
    example: "ops = [{ op = \"invert\" }, { op = \"grayscale\" }]",
    parameters: &[OPS, WEIGHTS, P],
    role: OperatorRole::Chooses,
    lower: |args, chain| {
        let ops = &args.call.children;
        let weights = args.numbers("weights");
        let chosen = args
            .generator("choice")
            .weighted((0..ops.len()).map(|index| weights.get(index).copied().unwrap_or(1.0)));
        ops[chosen].apply(args.context, chain)
    },
    size: |args, input| {
        args.call.children.iter().map(|op| op.size(input)).reduce(|a, b| a.filter(|_| a == b))?
    },
    check: check_weights,
    ..DEFAULTS
};

pub const SEQUENCE: Operator = Operator {
    name: "sequence",
    summary: "Runs several operators one after another, under one `p`.",
    example: "ops = [{ op = \"grayscale\" }, { op = \"solarize\", threshold = 160 }]",
    parameters: &[
        OPS,
        with_default("shuffle", ParameterKind::Flag, "false", "Runs them in a random order."),
        P,
    ],
    role: OperatorRole::RunsAll,
    lower: |args, chain| {
        let mut ops: Vec<_> = args.call.children.iter().collect();
        if args.flag("shuffle") {
            args.generator("order").shuffle(&mut ops);
        }
        for op in ops {
            op.apply(args.context, chain)?;
        }
        Ok(())
    },
    size: |args, input| match args.flag("shuffle") {
        true => input.filter(|_| args.call.children.iter().all(|op| op.size(input) == input)),
        false => args.call.children.iter().fold(input, |size, op| op.size(size)),
    },
    ..DEFAULTS
};

pub const SOME_OF: Operator = Operator {
    name: "some_of",
    summary: "Draws several operators, and runs them one after another.",
    example: "count = 2, ops = [{ op = \"invert\" }, { op = \"grayscale\" }, { op = \"posterize\", bits = 2 }]",
    parameters: &[
        OPS,
        required("count", one(whole(0.0, 64.0)), "How many. Without `replace` it stops when none is left."),
        WEIGHTS,
        with_default(
            "replace",
            ParameterKind::Flag,
            "false",
            "Whether an operator can be drawn again. It then makes fresh draws.",
        ),
        with_default(
            "shuffle",
            ParameterKind::Flag,
            "false",
            "Runs them as drawn, and not in the list's order.",
        ),
        P,
    ],
    role: OperatorRole::RunsAll,
    lower: run_some,
    size: |args, input| input.filter(|_| args.call.children.iter().all(|op| op.size(input) == input)),
    check: check_weights,
    ..DEFAULTS
};

fn run_some(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let ops = &args.call.children;
    let mut weights = args.numbers("weights");
    weights.resize(ops.len(), 1.0);
    let mut generator = args.generator("choice");
    let mut chosen = Vec::new();
    while chosen.len() < args.number("count") as usize && weights.iter().any(|&weight| weight > 0.0) {
        let index = generator.weighted(weights.iter().copied());
        chosen.push(index);
        if !args.flag("replace") {
            weights[index] = 0.0;
        }
    }
    if !args.flag("shuffle") {
        chosen.sort_unstable();
    }
    for (turn, &index) in chosen.iter().enumerate() {
        let repeats = chosen[..turn].iter().filter(|&&earlier| earlier == index);
        let keys = repeats.fold(args.context.keys, |keys, _| keys.with_name("again"));
        ops[index].apply(&CallContext::with_keys(keys, args.context.rectangles), chain)?;
    }
    Ok(())
}
