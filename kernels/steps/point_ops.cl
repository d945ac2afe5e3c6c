// A run of changes that depend only on a pixel's colour and position, in one pass.

// src/steps/point/mod.rs lists the codes.
enum { POINT_OP_CODES };

constant uint hues_rounded_down[8] = { HUES_ROUNDED_DOWN };

// Adds `shift` to the hue, in Pillow's 8-bit HSV.
static int3 shift_hue(uint shift, int3 levels)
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
    const int3 around = ((int)(6 * ((hue + shift) & 255)) + (int3)(1275, 765, 255)) % 1530;
    return (value * (65025 - saturation * saturate(min(around, 1020 - around))) + 32512) / 65025;
}

// `part` over `whole` in parts of `scale`, through a rounded reciprocal with 12 fractional bits.
static int hsv_share(int part, int whole, int scale)
{
    return (part * (((scale << 13) + whole) / max(2 * whole, 1)) + 2048) >> 12;
}

// Adds the three `shifts` to the hue, the saturation and the value, in OpenCV's 8-bit HSV.
static int3 shift_hsv(global const int *shifts, int3 levels)
{
    const int value = max(levels.x, max(levels.y, levels.z)), chroma = value - min(levels.x, min(levels.y, levels.z));
    const int sixths = levels.x == value   ? levels.y - levels.z
                       : levels.y == value ? 2 * chroma + levels.z - levels.x
                                           : 4 * chroma + levels.x - levels.y;
    const int saturation = chroma ? clamp(hsv_share(chroma, value, 255) + shifts[1], 0, 255) : 0;
    const int3 around = (hsv_share(sixths, chroma, 30) + shifts[0] + 180 + (int3)(150, 90, 30)) % 180;
    const int3 distance = clamp(min(around, 120 - around), (int3)0, (int3)30);
    return clamp(value + shifts[2], 0, 255) * (7650 - saturation * distance) / 7650;
}

// Applies one row of a colour matrix, with 16 fractional bits.
static int weigh(global const int *row, int3 levels)
{
    return (row[0] * levels.x + row[1] * levels.y + row[2] * levels.z + row[3]) >> 16;
}

// Applies the operation `code`, whose parameters are at `offset` in the work buffer.
static int3 change(global const uchar *work, uint code, uint offset, int3 levels, int x, int y)
{
    switch (code) {
    case TABLE: return (int3)(work[offset + levels.x], work[offset + 256 + levels.y], work[offset + 512 + levels.z]);
    case SATURATION: return extrapolate(grey(levels), levels, *AT(float, offset));
    case HUE: return shift_hue(*AT(uint, offset), levels);
    case HSV: return shift_hsv(AT(int, offset), levels);
    case MATRIX: return (int3)(weigh(AT(int, offset), levels), weigh(AT(int, offset) + 4, levels), weigh(AT(int, offset) + 8, levels));
    case VIGNETTE: return vignette(*AT(Vignette, offset), levels, x, y);
    case NOISE: return add_noise(*AT(Noise, offset), levels, x, y);
    case SPECKLE: return speckle(*AT(Speckle, offset), levels, x, y);
    case FOG: return fog(*AT(Fog, offset), levels, x, y);
    case RAIN: return rain(*AT(Rain, offset), levels, x, y);
    case SNOW: return snow(*AT(Snow, offset), levels, x, y);
    case ERASE_WITH_NOISE: return erase_with_noise(AT(EraseWithNoise, offset), levels, x, y);
    default: return erase(*AT(Erase, offset), levels, x, y);
    }
}

// `detail` has each operation's code and the offset of its numbers.
kernel void point_ops(STEP_ARGUMENTS)
{
    EACH_PIXEL;
    int3 levels = split(PIXEL(step.source, x, y));
    for (uint i = 0; i < step.count; i++) {
        const uint2 op = AT(uint2, step.detail)[i];
        levels = saturate(change(work, op.x, op.y, levels, x, y));
    }
    PIXELS(step.target)[index] = join(levels);
}
