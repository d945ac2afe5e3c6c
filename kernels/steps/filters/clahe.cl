// Contrast-limited adaptive histogram equalization of one band. src/steps/filters/clahe.rs has the arithmetic.

typedef struct {
    uint bands, band;
    uint tiles_across, tiles_down, tile_width, tile_height;
    float tiles_per_column, tiles_per_line;
    uint bins, limit;
    float origin, bins_per_number, numbers_per_bin, bins_per_pixel;
} Clahe;

// The most items of a group that each take a run of the bins.
#define BIN_RUNS 32

// The bin of the word that has the band, or -1 if its number is not finite.
static int clahe_bin(Clahe clahe, uint word)
{
    if (!clahe.bands)
        return word >> (8 * clahe.band) & 255;
    const uint bin = convert_uint_sat((as_float(word) - clahe.origin) * clahe.bins_per_number + 0.5f);
    return isfinite(as_float(word)) ? (int)min(bin, clahe.bins - 1) : -1;
}

// Each work-group takes one tile. No barrier is in a branch or a loop, so a group without a tile goes through it all
// with no pixels and no bins. `detail` has the `Clahe`.
kernel void clahe_tables(STEP_ARGUMENTS)
{
    local uint run_totals[BIN_RUNS], run_kept[BIN_RUNS];
    const Step step = OWN_STEP;
    const Clahe clahe = *AT(Clahe, step.detail);
    const uint item = get_local_id(0), items = get_local_size(0), tile = get_group_id(0);
    const bool has_tile = tile < clahe.tiles_across * clahe.tiles_down;
    const uint area = has_tile ? clahe.tile_width * clahe.tile_height : 0, bin_count = has_tile ? clahe.bins : 0;
    global uint *bins = PIXELS(step.target) + tile * bin_count;
    for (uint bin = item; bin < bin_count; bin += items)
        bins[bin] = 0;
    barrier(CLK_GLOBAL_MEM_FENCE);

    global const uint *words = PIXELS(step.source) + (clahe.bands ? clahe.band : 0);
    const uint left = tile % clahe.tiles_across * clahe.tile_width, top = tile / clahe.tiles_across * clahe.tile_height;
    for (uint i = item; i < area; i += items) {
        const int x = reflect(left + i % clahe.tile_width, step.source_width), y = reflect(top + i / clahe.tile_width, step.source_height);
        const int bin = clahe_bin(clahe, words[(y * step.source.stride + x) * max(clahe.bands, 1u)]);
        if (bin >= 0)
            atomic_inc(bins + bin);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);

    const uint runs = min(items, (uint)BIN_RUNS), run = (bin_count + runs - 1) / runs;
    const uint first_bin = min(item * run, bin_count), end_bin = min(first_bin + run, bin_count);
    uint own_total = 0, own_kept = 0;
    for (uint bin = first_bin; bin < end_bin; bin++) {
        own_total += bins[bin];
        own_kept += min(bins[bin], clahe.limit);
    }
    if (item < runs) {
        run_totals[item] = own_total;
        run_kept[item] = own_kept;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    uint total = 0, cut = 0, kept = 0;
    for (uint other = 0; other < (first_bin < end_bin ? runs : 0); other++) {
        total += run_totals[other];
        cut += run_totals[other] - run_kept[other];
        kept += other < item ? run_kept[other] : 0;
    }
    const uint for_each = cut / clahe.bins, rest = cut - for_each * clahe.bins, gap = clahe.bins / max(rest, 1u);
    const float scale = total == area ? clahe.bins_per_pixel : divide(clahe.bins - 1, total);
    for (uint bin = first_bin; bin < end_bin; bin++) {
        kept += min(bins[bin], clahe.limit);
        const uint reached = kept + for_each * (bin + 1) + min(rest, bin / gap + 1);
        bins[bin] = total ? convert_uint_sat_rte((float)reached * scale) : bin;
    }
}

// Interpolates between two tables in a row of tiles. `entries` begins at the bin's entry in the row's first.
static float between_tiles(global const uint *entries, Clahe clahe, int x)
{
    const float place = x * clahe.tiles_per_column - 0.5f, before = floor(place), across = place - before;
    const int last = clahe.tiles_across - 1;
    return entries[clamp((int)before, 0, last) * clahe.bins] * (1 - across) + entries[clamp((int)before + 1, 0, last) * clahe.bins] * across;
}

// `detail` has the `Clahe`, and `first` is the offset of the tables.
kernel void clahe_blend(STEP_ARGUMENTS)
{
    EACH_WORD;
    const Clahe clahe = *AT(Clahe, step.detail);
    uint word = ((global const uint *)NUMBERS_AT(step.source, x, y, words))[band];
    const int bin = clahe_bin(clahe, word);
    if (bin >= 0 && (!bands || band == clahe.band)) {
        const float place = y * clahe.tiles_per_line - 0.5f, before = floor(place), down = place - before;
        const int last = clahe.tiles_down - 1, row_words = clahe.tiles_across * clahe.bins;
        global const uint *entries = AT(uint, step.first) + bin;
        const float blended = between_tiles(entries + clamp((int)before, 0, last) * row_words, clahe, x) * (1 - down) +
                              between_tiles(entries + clamp((int)before + 1, 0, last) * row_words, clahe, x) * down;
        if (bands)
            word = as_uint(fmin(blended, (float)(clahe.bins - 1)) * clahe.numbers_per_bin + clahe.origin);
        else
            word = (word & ~(255u << (8 * clahe.band))) | (uint)convert_uchar_sat_rte(blended) << (8 * clahe.band);
    }
    PIXELS(step.target)[index] = word;
}
