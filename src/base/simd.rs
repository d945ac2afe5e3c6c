//! Chooses vector instructions at run time. Every vector routine has a scalar version with the same output.

/// Whether AVX2 and BMI2 may be used. `FEEDMILL_SIMD=off` forbids them, so that tests can run the scalar code.
#[cfg(target_arch = "x86_64")]
pub fn avx2() -> bool {
    static IS_ENABLED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi2")
            && std::env::var_os("FEEDMILL_SIMD").is_none_or(|value| value != "off")
    });
    *IS_ENABLED
}

/// Whether AVX2, BMI1, BMI2 and `popcnt` may be used, and `pdep` takes a few cycles. On AMD's and Hygon's processors
/// before Zen 3 it takes hundreds.
#[cfg(target_arch = "x86_64")]
pub fn has_fast_bit_deposit() -> bool {
    static IS_FAST: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        // The families from 0x15 up to this one belong to those two makers alone.
        const ZEN_3_FAMILY: u32 = 0x19;
        let version = std::arch::x86_64::__cpuid(1).eax;
        let (base, extended) = (version >> 8 & 0xf, version >> 20 & 0xff);
        let is_slow = base == 0xf && (0x15..ZEN_3_FAMILY).contains(&(base + extended));
        avx2() && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt") && !is_slow
    });
    *IS_FAST
}

/// Defines a function whose plain body is compiled a second time for AVX2 and BMI2.
macro_rules! vectorised {
    ($(#[$meta:meta])* $visibility:vis fn $name:ident$(<$life:lifetime>)?($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block) => {
        $(#[$meta])*
        $visibility fn $name$(<$life>)?($($argument: $type),*) $(-> $result)? {
            #[inline(always)]
            fn plain$(<$life>)?($($argument: $type),*) $(-> $result)? $body

            #[cfg(target_arch = "x86_64")]
            if $crate::base::simd::avx2() {
                #[target_feature(enable = "avx2,bmi2")]
                fn with_avx2$(<$life>)?($($argument: $type),*) $(-> $result)? {
                    plain($($argument),*)
                }
                // SAFETY: `avx2()` has found AVX2 and BMI2 on this processor.
                return unsafe { with_avx2($($argument),*) };
            }
            plain($($argument),*)
        }
    };
}
pub(crate) use vectorised;
