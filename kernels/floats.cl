// Arithmetic in floats that gives the CPU's results.

// A fused sum would round differently from the CPU's.
#pragma OPENCL FP_CONTRACT OFF

// Mirrors its namesake in src/base/pixel.rs.
static float grey_of_floats(float red, float green, float blue)
{
    return red == green && green == blue ? green : 0.299f * red + 0.587f * green + 0.114f * blue;
}

// A quotient that is rounded as the CPU's is. OpenCL's own may be off in its last bits.
static float divide(float dividend, float divisor)
{
    const float quotient = dividend / divisor;
    return isfinite(quotient) ? quotient + fma(-quotient, divisor, dividend) / divisor : quotient;
}
