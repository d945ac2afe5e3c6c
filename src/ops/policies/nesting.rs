//! The operators that hold a list of others: `one_of` and `sequence`.

use crate::base::error::error;
use crate::ops::declare::*;

const OPS: Parameter = required(
    "ops",
    ParameterKind::Special("a list of operators"),
    "Each takes and gives one image, and keeps its own `p`.",
);

pub const ONE_OF: Operator = Operator {
    name: "one_of",
    summary: "Runs one of several operators.",
    example: "ops = [{ op = \"invert\" }, { op = \"grayscale\" }]",
    parameters: &[
        OPS,
        optional(
            "weights",
            numbers(real(0.0, 1e9), &[]),
            "One for each operator. By default all are equally likely.",
        ),
        P,
    ],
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
    check: |args| {
        let weights = args.numbers("weights");
        let ops = args.call.children.len();
        if weights.is_empty() || (weights.len() == ops && weights.iter().any(|&weight| weight > 0.0)) {
            return Ok(());
        }
        Err(error!(Spec, "`weights` must be {ops} numbers, one for each operator and not all 0"))
    },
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
