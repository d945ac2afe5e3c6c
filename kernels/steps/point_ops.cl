// A run of changes that depend only on a pixel's colour and position, in one pass.

// src/steps/point/mod.rs lists the codes.
enum { POINT_OP_CODES };

constant uint hues_rounded_down[8] = { HUES_ROUNDED_DOWN };

static int3 turn_hue(uint turn, int3 levels)
{
    const int value = max(levels.x, max(levels.y, levels.z)), chroma = value - min(levels.x, min(levels.y, levels.z));
    // The hue in sixths of a turn, times the chroma.
    const uint sixths = levels.x == value   ? levels.y - levels.z + (levels.y < levels.z ? 6 * chroma : 0)
                        : levels.y == value ? 2 * chroma + levels.z - levels.x
                                            : 4 * chroma + levels.x - levels.y;
    uint hue = 85 * sixths / max(2 * chroma, 1);
    if (hue * 2 * chroma == 85 * sixths)
        hue -= hues_rounded_down[hue >> 5] >> (hue & 31) & 1;
    const int saturation = 255u * chroma / max(value, 1);
    // How far each channel's own hue is, from 0 where it is full to 255 where it is least.
    const int3 around = ((int)(6 * ((hue + turn) & 255)) + (int3)(1275, 765, 255)) % 1530;
    return (value * (65025 - saturation * saturate(min(around, 1020 - around))) + 32512) / 65025;
}

static int weigh(global const int *row, int3 levels)
{
    return (row[0] * levels.x + row[1] * levels.y + row[2] * levels.z + row[3]) >> 16;
}

static int3 change(global const uchar *work, uint code, uint it, int3 levels, int x, int y)
{
    switch (code) {
    case TABLE: return (int3)(work[it + levels.x], work[it + 256 + levels.y], work[it + 512 + levels.z]);
    case SATURATION: return extrapolate(grey(levels), levels, *AT(float, it));
    case HUE: return turn_hue(*AT(uint, it), levels);
    case MATRIX: return (int3)(weigh(AT(int, it), levels), weigh(AT(int, it) + 4, levels), weigh(AT(int, it) + 8, levels));
    case VIGNETTE: return vignette(*AT(Vignette, it), levels, x, y);
    case NOISE: return add_noise(*AT(Noise, it), levels, x, y);
    case SPECKLE: return speckle(*AT(Speckle, it), levels, x, y);
    case FOG: return fog(*AT(Fog, it), levels, x, y);
    case RAIN: return rain(*AT(Rain, it), levels, x, y);
    case SNOW: return snow(*AT(Snow, it), levels, x, y);
    default: return erase(*AT(Erase, it), levels, x, y);
    }
}

// `detail` has each operation's code and the offset of its numbers.
kernel void point_ops(STEP_ARGUMENTS)
{
    EACH_PIXEL;
    int3 levels = split(PIXEL(step.source, x, y));
    for (uint at = 0; at < step.count; at++) {
        const uint2 op = AT(uint2, step.detail)[at];
        levels = saturate(change(work, op.x, op.y, levels, x, y));
    }
    PIXELS(step.target)[index] = join(levels);
}
