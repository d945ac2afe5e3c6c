// The point operations that depend on a pixel's position. src/steps/point/effects.rs explains their numbers.

typedef struct { int width, height, unit, strength; } Vignette;
typedef struct { uint seed; int mean, scale; } Noise;
typedef struct { uint seed, threshold, salt; } Speckle;
typedef struct { uint seed, frequency; int density; uint colour; } Fog;
typedef struct { uint seed; int slant; uint length, chance; int opacity; uint colour; } Rain;
typedef struct { uint seed, radius, chance; int opacity; } Snow;
typedef struct { uint seed, left, top, width, height, random, colour; } Erase;

static int3 towards(int3 levels, uint colour, int share)
{
    return levels + (((split(colour) - levels) * share + 128) >> 8);
}

static int3 vignette(Vignette it, int3 levels, int x, int y)
{
    const int across = (2 * x + 1 - it.width) * it.unit >> 16, down = (2 * y + 1 - it.height) * it.unit >> 16;
    const int gain = 16384 - (it.strength * ((across * across + down * down) >> 14) >> 14);
    return (levels * gain + 8192) >> 14;
}

static int3 add_noise(Noise it, int3 levels, uint x, uint y)
{
    const uint bits = hash(it.seed, x, y);
    const int3 coins = (int3)((int)popcount(stir(bits + 1)), (int)popcount(stir(bits + 2)), (int)popcount(stir(bits + 3))) - 16;
    const int3 draw = coins * 512 + 2 * split(bits) - 255;
    return levels + (((draw * it.scale >> 9) + it.mean + 128) >> 8);
}

static int3 speckle(Speckle it, int3 levels, uint x, uint y)
{
    const uint bits = hash(it.seed, x, y);
    return bits <= it.threshold && it.threshold > 0 ? (int3)(stir(bits) >> 16 < it.salt ? 255 : 0) : levels;
}

static int ease(uint position)
{
    const int part = position >> 16 & 255;
    return part * part * (768 - 2 * part) >> 16;
}

static int cloud_row(uint seed, uint x, uint cell_y)
{
    return (hash(seed, x >> 24, cell_y & 255) >> 24) * (256 - ease(x)) + (hash(seed, ((x >> 24) + 1) & 255, cell_y & 255) >> 24) * ease(x);
}

static int cloud(uint seed, uint x, uint y)
{
    return (cloud_row(seed, x, y >> 24) * (256 - ease(y)) + cloud_row(seed, x, (y >> 24) + 1) * ease(y)) >> 16;
}

static int3 fog(Fog it, int3 levels, uint x, uint y)
{
    x *= it.frequency;
    y *= it.frequency;
    const int thickness = 65 + ((2 * cloud(it.seed, x, y) + cloud(~it.seed, 3 * x, 3 * y)) >> 2);
    return towards(levels, it.colour, it.density * thickness >> 8);
}

static int3 rain(Rain it, int3 levels, uint x, uint y)
{
    const uint line = x - ((int)(y * it.slant + 128) >> 8);
    const uint streak = (y + (hash(~it.seed, line, 0) >> 16)) / it.length;
    return towards(levels, it.colour, hash(it.seed, line, streak) >> 16 < it.chance ? it.opacity : 0);
}

static int3 snow(Snow it, int3 levels, uint x, uint y)
{
    const uint side = 4 * it.radius, bits = hash(it.seed, x / side, y / side);
    if (bits >> 16 >= it.chance)
        return levels;
    const int across = 16 * (x % side) + 8 - 16 * it.radius - ((bits & 255) * it.radius >> 3);
    const int down = 16 * (y % side) + 8 - 16 * it.radius - ((bits >> 8 & 255) * it.radius >> 3);
    const int radius = 8 * it.radius + ((stir(bits) & 255) * it.radius >> 5), reach = radius * radius;
    return towards(levels, 0xffffff, max(reach - across * across - down * down, 0) * it.opacity / reach);
}

static int3 erase(Erase it, int3 levels, uint x, uint y)
{
    const bool is_inside = x - it.left < it.width && y - it.top < it.height;
    return is_inside ? split(it.colour | (hash(it.seed, x, y) & it.random)) : levels;
}
