// Changes a picture's pixel type. src/steps/bands/convert.rs has the arithmetic.

// Mirrors `DevicePixelType` in src/steps/bands/convert.rs.
typedef struct {
    uint is_rgb8, count, colours;
    float white;
} PixelType;

static float read_band(PixelType type, global const float *pixel, uint band)
{
    return type.is_rgb8 ? (float)(*(global const uint *)pixel >> 8 * band & 255) : pixel[band];
}

// One band of the converted pixel.
static float converted(PixelType from, PixelType to, global const float *pixel, uint band)
{
    float number = read_band(from, pixel, band >= to.colours ? from.count - 1 : from.colours == 1 ? 0 : band);
    if (band < to.colours && to.colours == 1 && from.colours != 1)
        number = grey_of_floats(number, read_band(from, pixel, 1), read_band(from, pixel, 2));
    return from.white == to.white ? number : divide(number * to.white, from.white);
}

// `detail` has the source's type and the target's.
kernel void convert_pixels(STEP_ARGUMENTS)
{
    EACH_PIXEL;
    const PixelType from = AT(PixelType, step.detail)[0], to = AT(PixelType, step.detail)[1];
    global const float *pixel = NUMBERS_AT(step.source, x, y, from.is_rgb8 ? 1 : from.count);
    if (to.is_rgb8) {
        const float3 levels = (float3)(converted(from, to, pixel, 0), converted(from, to, pixel, 1), converted(from, to, pixel, 2));
        PIXELS(step.target)[index] = join(convert_int3_sat_rte(levels));
        return;
    }
    for (uint band = 0; band < to.count; band++)
        NUMBERS(step.target)[index * to.count + band] = converted(from, to, pixel, band);
}
