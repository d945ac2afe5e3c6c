//! Users' operators that several tests need.

use feedmill::{Op, Operand, OperandMut, Param, Result, Scalars, Source};

pub fn negative(inputs: &[Operand], results: &mut [OperandMut], _: &Scalars) -> Result<()> {
    results[0].image()?.zip_mut_with(&inputs[0].image()?, |result, level| *result = 255 - level);
    Ok(())
}

/// A kernel called `own`. In its body, `at` counts the items of the first two axes.
pub fn kernel(parameters: &str, body: &str) -> Op {
    Op::kernel("own").with("source", program(parameters, body))
}

pub fn program(parameters: &str, body: &str) -> String {
    let at = "const int at = get_global_id(1) * get_global_size(0) + get_global_id(0);";
    format!("kernel void own({parameters}) {{ {at}\n{body} }}")
}

pub const ONE_IMAGE: &str = "global const uchar4 *image, global uchar4 *result";
pub const NEGATE: &str = "result[at] = ~image[at];";

/// A table, from the inside of its TOML.
pub fn table(entries: &str) -> Param {
    Param::parse(&format!("{{ {entries} }}"))
}

/// Six tiles, of which the n-th has the tensors `gain`, which is n, and `pair`, which is `[n + 10, n + 20]`.
pub fn tiles_with_tensors() -> (tempfile::TempDir, Source) {
    let folder = super::folder(&["0.png", "1.png", "2.png", "3.png", "4.png", "5.png"]);
    let rows: String = (0..6).map(|n| format!("{n}.png,0,{n},{},{}\n", n + 10, n + 20)).collect();
    let list = folder.path().join("list.csv");
    super::write(&list, format!("path,label,gain,a,b\n{rows}"));
    (folder, Source::list(list).tensor("gain", ["gain"]).tensor("pair", ["a", "b"]))
}
