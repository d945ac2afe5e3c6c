// The point operations that depend on a pixel's position. src/steps/point/effects.rs explains their numbers.

typedef struct { int width, height, unit, strength; } Vignette;
typedef struct { uint seed; int mean, scale; } Noise;
typedef struct { uint seed, threshold, salt; } Speckle;
typedef struct { uint seed, frequency; int density; uint colour; } Fog;
typedef struct { uint seed; int slant; uint length, chance; int opacity; uint colour; } Rain;
typedef struct { uint seed, radius, chance; int opacity; } Snow;
typedef struct { uint seed, left, top, width, height, random, colour; } Erase;
typedef struct { uint seed, left, top, width, height; int mean[3], scale[3]; } EraseWithNoise;

// Moves `levels` towards `colour` by `share`, in parts of 256.
static int3 towards(int3 levels, uint colour, int share)
{
    return levels + (((split(colour) - levels) * share + 128) >> 8);
}

static int3 vignette(Vignette effect, int3 levels, int x, int y)
{
    const int across = (2 * x + 1 - effect.width) * effect.unit >> 16, down = (2 * y + 1 - effect.height) * effect.unit >> 16;
    const int gain = 16384 - (effect.strength * ((across * across + down * down) >> 14) >> 14);
    return (levels * gain + 8192) >> 14;
}

// Each channel's draw of `Noise`, from the pixel's hash.
static int3 normal_levels(uint bits, int3 mean, int3 scale)
{
    const int3 coins = (int3)((int)popcount(stir(bits + 1)), (int)popcount(stir(bits + 2)), (int)popcount(stir(bits + 3))) - 16;
    const int3 draw = coins * 512 + 2 * split(bits) - 255;
    return ((draw * scale >> 9) + mean + 128) >> 8;
}

static int3 add_noise(Noise effect, int3 levels, uint x, uint y)
{
    return levels + normal_levels(hash(effect.seed, x, y), (int3)effect.mean, (int3)effect.scale);
}

static int3 speckle(Speckle effect, int3 levels, uint x, uint y)
{
    const uint bits = hash(effect.seed, x, y);
    return bits <= effect.threshold && effect.threshold > 0 ? (int3)(stir(bits) >> 16 < effect.salt ? 255 : 0) : levels;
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

// Smooth noise from 0 to 255. The position counts cells, with 24 fractional bits, and wraps round.
static int cloud(uint seed, uint x, uint y)
{
    return (cloud_row(seed, x, y >> 24) * (256 - ease(y)) + cloud_row(seed, x, (y >> 24) + 1) * ease(y)) >> 16;
}

static int3 fog(Fog effect, int3 levels, uint x, uint y)
{
    x *= effect.frequency;
    y *= effect.frequency;
    const int thickness = 65 + ((2 * cloud(effect.seed, x, y) + cloud(~effect.seed, 3 * x, 3 * y)) >> 2);
    return towards(levels, effect.colour, effect.density * thickness >> 8);
}

static int3 rain(Rain effect, int3 levels, uint x, uint y)
{
    const uint line = x - ((int)(y * effect.slant + 128) >> 8);
    const uint streak = (y + (hash(~effect.seed, line, 0) >> 16)) / effect.length;
    return towards(levels, effect.colour, hash(effect.seed, line, streak) >> 16 < effect.chance ? effect.opacity : 0);
}

static int3 snow(Snow effect, int3 levels, uint x, uint y)
{
    const uint side = 4 * effect.radius, bits = hash(effect.seed, x / side, y / side);
    if (bits >> 16 >= effect.chance)
        return levels;
    const int across = 16 * (x % side) + 8 - 16 * effect.radius - ((bits & 255) * effect.radius >> 3);
    const int down = 16 * (y % side) + 8 - 16 * effect.radius - ((bits >> 8 & 255) * effect.radius >> 3);
    const int radius = 8 * effect.radius + ((stir(bits) & 255) * effect.radius >> 5), reach = radius * radius;
    return towards(levels, 0xffffff, max(reach - across * across - down * down, 0) * effect.opacity / reach);
}

static int3 erase(Erase effect, int3 levels, uint x, uint y)
{
    const bool is_inside = x - effect.left < effect.width && y - effect.top < effect.height;
    return is_inside ? split(effect.colour | (hash(effect.seed, x, y) & effect.random)) : levels;
}

static int3 erase_with_noise(global const EraseWithNoise *effect, int3 levels, uint x, uint y)
{
    if (x - effect->left >= effect->width || y - effect->top >= effect->height)
        return levels;
    const int3 mean = (int3)(effect->mean[0], effect->mean[1], effect->mean[2]);
    return normal_levels(hash(effect->seed, x, y), mean, (int3)(effect->scale[0], effect->scale[1], effect->scale[2]));
}
