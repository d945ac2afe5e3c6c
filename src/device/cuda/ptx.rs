//! Adapts the PTX of NVIDIA's OpenCL compiler to CUDA.
//!
//! OpenCL's driver tells a kernel about its grid in registers that CUDA does not set. Here each kernel gets their
//! values as a first parameter. None of this is documented, so [`check`](super::check) tries it on each card.

use std::collections::HashMap;

use bytemuck::{Pod, Zeroable};

/// What `%envreg0` and the registers after it hold, in their order.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct GridRegisters {
    /// The first work-group of this launch. A grid that is too large for one launch takes several.
    pub first_group: [u32; 3],
    /// That group's first work-item.
    pub first_item: [u32; 3],
    /// The work-groups of the whole grid.
    pub groups: [u32; 3],
    pub axes: u32,
}

const REGISTER: &str = "%envreg";
const PARAMETER: &str = "feedmill_grid";

/// A program that CUDA can load.
pub struct AdaptedPtx {
    pub text: String,
    /// For each kernel, whether each of its own parameters is a value of 32 bits.
    pub takes_32_bits: HashMap<String, Vec<bool>>,
}

/// The program for CUDA, or why there is none. The compiler writes one statement or parameter on each line.
pub fn adapt(ptx: &str) -> Result<AdaptedPtx, String> {
    let mut ptx = ptx.trim_end_matches('\0').replace(", texmode_independent", "");
    // OpenCL's driver binds a `constant` argument to a bank of constant memory. CUDA passes an ordinary address.
    if ptx.contains(".ptr .const") {
        ptx = ptx.replace(".const ", ".global ").replace(".const.", ".global.");
    }
    let mut adapted = AdaptedPtx { text: String::new(), takes_32_bits: HashMap::new() };
    let mut kernel = None;
    for line in ptx.lines() {
        let words: Vec<_> = line.split([' ', '\t', ',', ';']).filter(|word| !word.is_empty()).collect();
        let mut line = line.to_owned();
        match words[..] {
            [".entry", head, ..] | [_, ".entry", head, ..] => {
                let (name, rest) = head.split_once('(').ok_or("a kernel has no list of parameters")?;
                let separator = if rest.starts_with(')') { "" } else { "," };
                let first =
                    format!("(.param .align 4 .b8 {PARAMETER}[{}]{separator}", size_of::<GridRegisters>());
                line = line.replacen('(', &first, 1);
                adapted.takes_32_bits.insert(name.into(), Vec::new());
                kernel = Some(name);
            }
            [".func", ..] | [_, ".func", ..] => kernel = None,
            // A call declares its arguments in the same way, under other names.
            [".param", kind, .., name] => {
                if let Some(kernel) = kernel.filter(|kernel| name.starts_with(&format!("{kernel}_param_"))) {
                    adapted.takes_32_bits.entry(kernel.into()).or_default().push(kind.ends_with("32"));
                }
            }
            ["mov.b32" | "mov.u32", target, source] if source.starts_with(REGISTER) && kernel.is_some() => {
                let offset = source[REGISTER.len()..].parse().ok().map(|number: usize| 4 * number);
                let offset = offset.filter(|&offset| offset < size_of::<GridRegisters>());
                let offset =
                    offset.ok_or_else(|| format!("a kernel reads {source}, whose meaning is unknown"))?;
                line = format!("\tld.param.b32 {target}, [{PARAMETER}+{offset}];");
            }
            _ if line.contains(REGISTER) => {
                return Err(
                    "a function that is not inlined asks for its work-item's place in the grid".into()
                );
            }
            _ => {}
        }
        adapted.text += &line;
        adapted.text.push('\n');
    }
    Ok(adapted)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: &str = "\
.target sm_90, texmode_independent
.const .align 4 .b8 table[4] = {1, 0, 0, 0};
.entry scale(
\t.param .u64 .ptr .SPACE .align 4 scale_param_0,
\t.param .f32 scale_param_1
)
{
\tmov.b32 \t%r1, %envreg4;
\t.param .b32 param0;
\tld.const.u32 \t%r2, [table];
}
.entry idle()
{
}
";

    #[test]
    fn each_kernel_reads_the_grid_from_a_new_first_parameter() {
        let adapted = adapt(&KERNEL.replace("SPACE", "global")).unwrap();
        let lines: Vec<_> = adapted.text.lines().collect();
        assert_eq!(lines[0], ".target sm_90");
        assert_eq!(lines[2], ".entry scale(.param .align 4 .b8 feedmill_grid[40],");
        assert_eq!(lines[7], "\tld.param.b32 %r1, [feedmill_grid+16];");
        assert_eq!(lines[11], ".entry idle(.param .align 4 .b8 feedmill_grid[40])");
        assert_eq!(adapted.takes_32_bits["scale"], [false, true]);
        assert!(adapted.text.contains("ld.const.u32"));
    }

    #[test]
    fn a_constant_argument_moves_all_constants_to_global_memory() {
        let text = adapt(&KERNEL.replace("SPACE", "const")).unwrap().text;
        assert!(!text.contains(".const") && text.contains("ld.global.u32"), "{text}");
    }

    #[test]
    fn registers_that_cannot_be_supplied_are_refused() {
        assert!(adapt(&KERNEL.replace("%envreg4", "%envreg20")).is_err());
        assert!(adapt(&KERNEL.replace(".entry scale", ".func scale")).is_err());
    }
}
