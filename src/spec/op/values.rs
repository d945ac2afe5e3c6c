//! The types of value that parameters take.

use crate::spec::{Op, Param};

/// Defines a trait for the listed types. The generics of each type precede it in braces.
macro_rules! values {
    ($(#[$doc:meta])* $name:ident: $({$($generics:tt)*} $type:ty),+) => {
        $(#[$doc])*
        pub trait $name: Into<Param> {}
        $(impl<$($generics)*> $name for $type {})+
    };
}

values! {
    /// A whole number, or a draw such as [`Param::uniform`].
    Integer: {} i32, {} i64, {} u32, {} u64, {} usize, {} Param
}
values! {
    /// A number, or a draw such as [`Param::uniform`].
    Number: {} i32, {} i64, {} u32, {} u64, {} usize, {} f32, {} f64, {} Param
}
values! {
    /// One whole number or an array of two, such as a size.
    Integers1Or2: {T: Integer} T, {T: Integer} [T; 2]
}
values! {
    /// One whole number or an array of three, such as a grey or a colour.
    Integers1Or3: {T: Integer} T, {T: Integer} [T; 3]
}
values! {
    /// One whole number or an array of two or four, such as a padding.
    Integers1Or2Or4: {T: Integer} T, {T: Integer} [T; 2], {T: Integer} [T; 4]
}
values! {
    /// One number or an array of two.
    Numbers1Or2: {T: Number} T, {T: Number} [T; 2]
}
values! {
    /// One number or an array of three.
    Numbers1Or3: {T: Number} T, {T: Number} [T; 3]
}
values! {
    /// One number or an array of two or four.
    Numbers1Or2Or4: {T: Number} T, {T: Number} [T; 2], {T: Number} [T; 4]
}
values! {
    /// A list of whole numbers.
    Integers: {T: Integer, const N: usize} [T; N], {T: Integer} Vec<T>
}
values! {
    /// A list of numbers.
    Numbers: {T: Number, const N: usize} [T; N], {T: Number} Vec<T>
}
values! {
    /// One text or a list of them.
    Texts: {} &str, {} String, {} &String, {T: Texts, const N: usize} [T; N], {T: Texts} Vec<T>
}
values! {
    /// A list of operators. `into` makes an [`Op`] of each builder.
    Ops: {const N: usize} [Op; N], {} Vec<Op>
}
values! {
    /// A grey, `[red, green, blue]`, or [`Random`].
    ColorOrRandom: {T: Integer} T, {T: Integer} [T; 3], {} Random
}

/// Noise in place of a colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Random;

impl From<Random> for Param {
    fn from(_: Random) -> Self {
        "random".into()
    }
}
