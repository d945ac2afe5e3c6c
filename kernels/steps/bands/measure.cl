// Measures a general picture with a work-group for each band. src/steps/bands/measure.rs has the arithmetic.

enum { MEASURE_MEAN, MEASURE_RANGE, MEASURE_HISTOGRAM };

// No work-group is larger. Mirrors `REDUCTION_GROUP` in src/exec/device/launches.rs.
#define MAX_ITEMS 512

// Mirrors its namesake in src/steps/bands/measure.rs.
typedef struct {
    float factor, white;
    uint colours, has_few_numbers;
} Measuring;

// The sum of this item's share of the finite greys, and their number.
static float2 sum_greys(global const float *numbers, uint area, uint bands, uint colours)
{
    float sum = 0, lost = 0;
    uint count = 0;
    for (uint index = get_local_id(0); index < area; index += get_local_size(0)) {
        global const float *pixel = numbers + index * bands;
        float grey = 0;
        for (uint band = 0; band < colours; band++)
            grey += pixel[band];
        grey = colours == 3 ? grey_of_floats(pixel[0], pixel[1], pixel[2]) : grey / colours;
        if (isfinite(grey)) {
            // Kahan's summation, since the CPU has doubles.
            const float term = grey - lost, next = sum + term;
            lost = (next - sum) - term;
            sum = next;
            count++;
        }
    }
    return (float2)(sum, count);
}

// The lowest and the highest of this item's share of a band's finite numbers.
static float2 find_range(global const float *band, uint area, uint bands)
{
    float2 range = (float2)(FLT_MAX, -FLT_MAX);
    for (uint index = get_local_id(0); index < area; index += get_local_size(0)) {
        const float number = band[index * bands];
        if (isfinite(number))
            range = (float2)(fmin(range.x, number), fmax(range.y, number));
    }
    return range;
}

// Sets a band's `line` from the `parts` that the items have found.
static void find_line(local const float2 *parts, uint kind, Measuring measuring, Line *line)
{
    float2 sums = 0, range = parts[0];
    for (uint item = 0; item < get_local_size(0); item++) {
        sums += parts[item];
        range = (float2)(fmin(range.x, parts[item].x), fmax(range.y, parts[item].y));
    }
    const float mean = sums.x / fmax(sums.y, 1.0f), spread = range.y - range.x;
    line->origin = line->base = mean;
    line->scale = measuring.factor;
    if (kind == MEASURE_RANGE) {
        line->origin = spread > 0 ? range.x : 0;
        line->scale = spread > 0 ? divide(measuring.white, spread) : 1;
        line->base = 0;
    } else if (kind == MEASURE_HISTOGRAM) {
        line->origin = range.x;
        line->scale = spread <= 0 || (measuring.has_few_numbers && spread <= BINS - 1) ? 1 : divide(BINS - 1, spread);
        line->base = 0.5f;
    }
}

// `detail` has a `Measuring`, and `first` says what is measured. No barrier is in a branch or a loop, where PoCL 3
// mistranslates them. So a group without a band goes through it all with no pixels.
kernel void measure_bands(STEP_ARGUMENTS)
{
    local float2 parts[MAX_ITEMS];
    local uint counts[MAX_ITEMS];
    const Step step = OWN_STEP;
    const Measuring measuring = *AT(Measuring, step.detail);
    const uint item = get_local_id(0), items = get_local_size(0), band = get_group_id(0), bands = step.second;
    const bool has_band = band < measuring.colours, has_bins = has_band && step.first == MEASURE_HISTOGRAM;
    const uint area = has_band ? step.source_width * step.source_height : 0;
    global const float *numbers = NUMBERS(step.source);
    global uint *bins = PIXELS(step.target) + 3 * measuring.colours + (has_bins ? band * BINS : 0);
    // Each item takes a run of the bins.
    const uint run = has_bins ? (BINS + items - 1) / items : 0;
    const uint first_bin = min(item * run, (uint)BINS), end_bin = min(first_bin + run, (uint)BINS);

    parts[item] = step.first == MEASURE_MEAN ? sum_greys(numbers, area, bands, measuring.colours) : find_range(numbers + band, area, bands);
    for (uint bin = first_bin; bin < end_bin; bin++)
        bins[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

    Line line;
    find_line(parts, step.first, measuring, &line);
    for (uint index = item; index < (has_bins ? area : 0); index += items) {
        const float number = numbers[index * bands + band];
        if (isfinite(number) && bin_of(line, number) > 0)
            atomic_inc(bins + bin_of(line, number));
    }
    barrier(CLK_GLOBAL_MEM_FENCE);

    uint own = 0;
    for (uint bin = first_bin; bin < end_bin; bin++)
        own += bins[bin];
    counts[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);

    uint reached = 0, total = 0;
    for (uint other = 0; other < items; other++) {
        reached += other < item ? counts[other] : 0;
        total += counts[other];
    }
    for (uint bin = first_bin; bin < end_bin; bin++) {
        reached += bins[bin];
        bins[bin] = as_uint(total ? divide(reached, total) * measuring.white : line.origin);
    }
    if (item == 0 && has_band)
        ((global Line *)PIXELS(step.target))[band] = line;
}
