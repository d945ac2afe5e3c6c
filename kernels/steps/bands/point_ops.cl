// A run of point operations in floats, in one pass. src/steps/bands/point.rs has the arithmetic.

enum { STRETCH, EQUALIZE, LINEAR, POWER, SOLARIZE, MATRIX, HUE, VIGNETTE, NOISE, SPECKLE, ERASE };

// `GROUP_BANDS` and `Paint` mirror their namesakes in src/steps/bands/point.rs, and `Scale` its `DeviceScale`.
#define GROUP_BANDS 4
typedef struct { float base, sigma, spread; } Paint;
typedef struct { float lowest, highest, white; uint colours; } Scale;

// A nearly normal draw, and an even one from 0 to 1.
static float2 draws(uint seed, uint x, uint y, uint band)
{
    const uint coins = stir(hash(seed, x, y) + band + 1);
    const float even = (stir(coins) >> 8) * (1.0f / 16777216);
    return (float2)(((float)popcount(coins) - 16.5f + even) * 0.35172623f, even);
}

// One channel of `colour` after its hue is turned.
static float turn_hue(float3 colour, uint channel, float number, float turn)
{
    const float value = fmax(fmax(colour.x, colour.y), colour.z), chroma = value - fmin(fmin(colour.x, colour.y), colour.z);
    if (chroma == 0)
        return number;
    const float sixths = colour.x == value   ? (colour.y - colour.z) / chroma
                         : colour.y == value ? 2 + (colour.z - colour.x) / chroma
                                             : 4 + (colour.x - colour.y) / chroma;
    float around = sixths + 6 * turn + (float)(5 - 2 * channel);
    around -= 6 * floor(around / 6);
    return value - chroma * clip(fmin(around, 4 - around), 0, 1);
}

// Applies the operation `code` to one `band` of a pixel. `colour` is the pixel's first three numbers, where it is RGB.
static float change_band(global const uchar *work, uint code, uint offset, Scale scale, float3 colour, float number, uint band, uint x, uint y)
{
    global const float *floats = AT(float, offset);
    global const uint *words = AT(uint, offset);
    switch (code) {
    case STRETCH: return apply_line(AT(Line, offset)[band], number);
    case EQUALIZE: return isfinite(number) ? floats[3 * scale.colours + band * BINS + bin_of(AT(Line, offset)[band], number)] : number;
    case LINEAR: return number * floats[0] + floats[1];
    case POWER: return copysign(pow(fabs(number) / scale.white, floats[0]) * floats[1], number);
    case SOLARIZE: return number < floats[0] ? number : floats[1] - number;
    case MATRIX: return floats[4 * band] * colour.x + floats[4 * band + 1] * colour.y + floats[4 * band + 2] * colour.z + floats[4 * band + 3];
    case HUE: return turn_hue(colour, band, number, floats[0]);
    case VIGNETTE: {
        const float across = x - floats[0], down = y - floats[1];
        return number * (1 - floats[2] * (across * across + down * down));
    }
    case NOISE: return number + (floats[1] + floats[2] * draws(words[0], x, y, band).x);
    case SPECKLE: {
        const uint bits = hash(words[0], x, y);
        return bits <= words[1] && words[1] > 0 ? (stir(bits) >> 16 < words[2] ? scale.white : 0) : number;
    }
    default: {
        if (x - words[1] >= words[3] || y - words[2] >= words[4])
            return number;
        const Paint paint = AT(Paint, offset + 20)[band];
        const float2 drawn = draws(words[0], x, y, band);
        return paint.base + paint.sigma * drawn.x + paint.spread * drawn.y;
    }
    }
}

// `detail` has each operation's code and the offset of its numbers, and `first` is the offset of the `Scale`.
kernel void point_ops_bands(STEP_ARGUMENTS)
{
    const Step step = OWN_STEP;
    const uint bands = step.second, groups = (bands + GROUP_BANDS - 1) / GROUP_BANDS;
    EACH_PART(groups);
    const uint first = part * GROUP_BANDS;
    const Scale scale = *AT(Scale, step.first);
    float numbers[GROUP_BANDS];
    for (uint k = 0; k < GROUP_BANDS; k++)
        numbers[k] = first + k < bands ? NUMBERS_AT(step.source, x, y, bands)[first + k] : 0;
    for (uint i = 0; i < step.count; i++) {
        const uint2 op = AT(uint2, step.detail)[i];
        const float3 colour = (float3)(numbers[0], numbers[1], numbers[2]);
        for (uint k = 0; k < GROUP_BANDS; k++) {
            if (first + k < scale.colours)
                numbers[k] = clip(change_band(work, op.x, op.y, scale, colour, numbers[k], first + k, x, y), scale.lowest, scale.highest);
        }
    }
    for (uint k = 0; k < GROUP_BANDS; k++) {
        if (first + k < bands)
            NUMBERS(step.target)[pixel * bands + first + k] = numbers[k];
    }
}
