// The maps from a warp's result to its source, which src/steps/warp/map.rs explains.

enum { AFFINE, PROJECTIVE, RADIAL, JITTER, PAD, PADDED_AFFINE };
enum { EDGE, REFLECT, SYMMETRIC };
enum { NEAREST, BILINEAR };

static long apply_row(global const long *row, int x, int y)
{
    return (ulong)row[0] * x + (ulong)row[1] * y + (ulong)row[2];
}

// The pixel that shows at `position`, on an axis of `len` pixels that is padded as `border` says.
static int beyond(int border, int position, int len)
{
    if (border == EDGE)
        return clamp(position, 0, len - 1);
    if (border == REFLECT)
        return reflect(position, len);
    const int phase = max(position, -1 - position) % (2 * len);
    return min(phase, 2 * len - 1 - phase);
}

// The position in the source for pixel (x, y), with 16 fractional bits. `map` has the kind, and then the fields of
// that variant of `WarpMap` in their order.
static long2 locate(global const long *map, int x, int y, int width, int height)
{
    const int kind = *map++;
    if (kind == AFFINE || kind == PADDED_AFFINE)
        return (long2)(apply_row(map, x, y) >> 16, apply_row(map + 3, x, y) >> 16);
    if (kind == PROJECTIVE) {
        const long divisor = apply_row(map + 6, x, y);
        return divisor ? (long2)(apply_row(map, x, y) * 65536 / divisor, apply_row(map + 3, x, y) * 65536 / divisor) : (long2)-1;
    }
    if (kind == RADIAL) {
        const long across = 2 * x + 1 - width, down = 2 * y + 1 - height;
        const long square = (across * across + down * down) * map[3] >> 32;
        const long factor = map[0] + (square * (map[1] + (square * map[2] >> 24)) >> 24);
        return (long2)(width * 32768L + (across * factor >> 9), height * 32768L + (down * factor >> 9));
    }
    if (kind == JITTER) {
        const uint bits = hash(map[0], x, y), radius = map[1];
        x = beyond(EDGE, x + ((bits & 0xffff) * (2 * radius + 1) >> 16) - radius, width);
        y = beyond(EDGE, y + ((bits >> 16) * (2 * radius + 1) >> 16) - radius, height);
    } else {
        x = beyond(map[2], x - map[0], width);
        y = beyond(map[2], y - map[1], height);
    }
    return (long2)(x * 65536L + 32768, y * 65536L + 32768);
}
