// The maps from a warp's result to its source, which src/steps/warp/map.rs explains.

enum { AFFINE, PROJECTIVE, RADIAL, JITTER, PAD, PADDED_AFFINE, ELASTIC, GRID };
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
// that variant of `WarpMap` in their order. It takes no distortion, which keeps the usual warps' kernel small.
static long2 locate_plain(global const long *map, int x, int y, int width, int height)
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

// `Elastic::weights` of src/base/distortion.rs. It gives the first lattice point in `first`.
static int4 spline_weights(global const long *map, uint axis, int pixel, uint *first)
{
    const long place = pixel * map[2] + (stir((uint)map[1] + axis) >> 8);
    const int near = (int)(place >> 12) & 4095, far = 4096 - near;
    const int before = (far * far >> 8) * far >> 12, last = (near * near >> 8) * near >> 12;
    const int second = 3 * last - 6 * (near * near >> 8) + (4 << 16);
    *first = place >> 24;
    return (int4)(before, second, (6 << 16) - before - second - last, last);
}

// The noise for x and y at one point of the lattice.
static int2 lattice_noise(uint seed, uint column, uint row)
{
    const uint bits = hash(seed, column, row);
    return (int2)((int)((bits & 255) + (bits >> 8 & 255)), (int)((bits >> 16 & 255) + (bits >> 24))) - 255;
}

static long2 lattice_column(uint seed, uint column, uint top, int4 down)
{
    return convert_long2((lattice_noise(seed, column, top) * down.x + lattice_noise(seed, column, top + 1) * down.y +
                          lattice_noise(seed, column, top + 2) * down.z + lattice_noise(seed, column, top + 3) * down.w) >> 8);
}

static long2 locate_elastic(global const long *map, int x, int y)
{
    uint left, top;
    const long4 across = convert_long4(spline_weights(map, 0, x, &left));
    const int4 down = spline_weights(map, 1, y, &top);
    const uint seed = map[1];
    const long2 spline = (lattice_column(seed, left, top, down) * across.x + lattice_column(seed, left + 1, top, down) * across.y +
                          lattice_column(seed, left + 2, top, down) * across.z + lattice_column(seed, left + 3, top, down) * across.w) >> 16;
    return (long2)(x * 65536L + 32768 + (spline.x * map[3] >> 20), y * 65536L + 32768 + ((map[5] ? spline.x : spline.y) * map[4] >> 20));
}

static long grid_ratio(global const long *map, uint axis, int index)
{
    return map[3] + (map[4] * (hash(map[1], index, axis) >> 16) >> 16);
}

// The position for `pixel` on one axis of a grid, which has `len` pixels.
static long locate_in_grid(global const long *map, uint axis, int pixel, int len)
{
    const int steps = min((int)map[2], len), cell = len / steps, index = min(pixel / cell, steps);
    const int count = index == steps ? len - steps * cell : cell;
    long before = 0;
    for (int earlier = 0; earlier < index; earlier++)
        before += grid_ratio(map, axis, earlier) * cell;
    const long own = grid_ratio(map, axis, index) * (map[8] ? count : cell);
    const long start = before * map[5 + axis] >> 20, end = (before + own) * map[5 + axis] >> 20;
    const long slope = (end - start) * 256 / max(count - 1, 1);
    return start + 32768 + (slope * (pixel - index * cell) >> 8);
}

// As `locate_plain`, for a distortion. The position may lie in the padding.
static long2 locate_distorted(global const long *map, int x, int y, int width, int height)
{
    if (map[0] == ELASTIC)
        return locate_elastic(map, x, y);
    return (long2)(locate_in_grid(map, 0, x, width), locate_in_grid(map, 1, y, height));
}

// As `locate_plain`, for any map. In the padding of a distortion it gives the pixel that the padding repeats, if any.
static long2 locate(global const long *map, int x, int y, int width, int height)
{
    if (map[0] < ELASTIC)
        return locate_plain(map, x, y, width, height);
    const long2 position = locate_distorted(map, x, y, width, height);
    if (map[7] < 0)
        return position;
    return (long2)(beyond(map[7], position.x >> 16, width) * 65536L + 32768, beyond(map[7], position.y >> 16, height) * 65536L + 32768);
}
