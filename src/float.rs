//! The two element types that input may have.

use fearless_simd::SimdFloatElement;

/// `f32` or `f64`.
pub trait Float: SimdFloatElement + Into<f64> + Send + Sync + 'static {
    /// The nearest value of this type.
    fn from_f64(value: f64) -> Self;

    /// The same value as an `f64`.
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }
}

impl Float for f32 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }
}
