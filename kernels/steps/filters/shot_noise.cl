// Replaces each number with a Poisson draw of photons. src/steps/filters/shot_noise.rs has the arithmetic.

#define LIGHT_POWER 2.2f
#define MANY_PHOTONS 12.0f
#define MOST_COUNTED 32.0f

typedef struct {
    float mean, derived;
} Poisson;

typedef struct {
    Poisson photons[256];
    float thresholds[256];
} PhotonTables;

static float draw_photons(Poisson photons, uint bits)
{
    const float even = (stir(bits) >> 8) * (1.0f / 16777216);
    if (photons.mean >= MANY_PHOTONS) {
        const float normal = ((float)popcount(bits) - 16.5f + even) * 0.35172623f;
        return fmax(floor(photons.mean + photons.derived * normal + (normal * normal + 2) * 0.16666667f), 0.0f);
    }
    float rest = even - photons.derived, chance = photons.derived, count = 0;
    while (rest >= 0 && count < MOST_COUNTED) {
        count += 1;
        chance *= photons.mean;
        rest = rest * count - chance;
    }
    return count;
}

static int draw_level(global const PhotonTables *tables, int level, uint bits)
{
    const float count = draw_photons(tables->photons[level], bits);
    int drawn = 0;
    for (int bit = 128; bit; bit >>= 1)
        drawn |= tables->thresholds[drawn | bit] <= count ? bit : 0;
    return drawn;
}

// `first` is the seed, and `count` the bands other than alpha. For 8-bit RGB `detail` has the tables, and otherwise a
// photon's light, white, and the lowest and the highest number.
kernel void shot_noise(STEP_ARGUMENTS)
{
    EACH_WORD;
    const uint bits = hash(step.first, x, y);
    if (!bands) {
        global const PhotonTables *tables = AT(PhotonTables, step.detail);
        const int3 levels = split(PIXEL(step.source, x, y));
        PIXELS(step.target)[index] = join((int3)(draw_level(tables, levels.x, stir(bits + 1)), draw_level(tables, levels.y, stir(bits + 2)),
                                                 draw_level(tables, levels.z, stir(bits + 3))));
        return;
    }
    global const float *settings = AT(float, step.detail);
    float number = NUMBERS_AT(step.source, x, y, bands)[band];
    const float mean = divide(pow(divide(fabs(number), settings[1]), LIGHT_POWER), settings[0]);
    if (band < step.count && isfinite(mean)) {
        const Poisson photons = { mean, mean < MANY_PHOTONS ? exp(-mean) : sqrt(mean) };
        const float light = draw_photons(photons, stir(bits + band + 1)) * settings[0];
        number = clip(copysign(pow(light, 1 / LIGHT_POWER) * settings[1], number), settings[2], settings[3]);
    }
    NUMBERS(step.target)[index] = number;
}
