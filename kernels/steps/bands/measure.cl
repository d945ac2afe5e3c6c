// Measures a general picture in one work-group. src/steps/bands/measure.rs has the arithmetic.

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

// `detail` has a `Measuring`, and `first` says what is measured. Every item reaches every barrier.
kernel void measure_bands(STEP_ARGUMENTS)
{
    local float2 parts[MAX_ITEMS];
    local uint counts[MAX_ITEMS];
    const Step step = OWN_STEP;
    const Measuring measuring = *AT(Measuring, step.detail);
    const uint item = get_local_id(0), items = get_local_size(0);
    const uint area = step.source_width * step.source_height, bands = step.second;
    global const float *numbers = NUMBERS(step.source);
    global Line *lines = (global Line *)PIXELS(step.target);
    // Each item takes a run of the bins, if there are any.
    const uint all_bins = step.first == MEASURE_HISTOGRAM ? BINS : 0, run = (all_bins + items - 1) / items;
    const uint first_bin = min(item * run, all_bins), end_bin = min(first_bin + run, all_bins);

    // All bands share their mean, so it takes one round.
    const uint rounds = step.first == MEASURE_MEAN ? 1 : measuring.colours;
    for (uint band = 0; band < rounds; band++) {
        global uint *bins = PIXELS(step.target) + 3 * measuring.colours + band * all_bins;
        parts[item] = step.first == MEASURE_MEAN ? sum_greys(numbers, area, bands, measuring.colours) : find_range(numbers + band, area, bands);
        for (uint bin = first_bin; bin < end_bin; bin++)
            bins[bin] = 0;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

        if (item == 0) {
            float2 all = parts[0];
            for (uint other = 1; other < items; other++)
                all = step.first == MEASURE_MEAN ? all + parts[other] : (float2)(fmin(all.x, parts[other].x), fmax(all.y, parts[other].y));
            const float mean = all.x / fmax(all.y, 1.0f), spread = all.y - all.x;
            const bool has_own_bins = spread <= 0 || (measuring.has_few_numbers && spread <= BINS - 1);
            const Line around_mean = { mean, measuring.factor, mean };
            const Line stretched = { spread > 0 ? all.x : 0, spread > 0 ? divide(measuring.white, spread) : 1, 0 };
            const Line binned = { all.x, has_own_bins ? 1 : divide(BINS - 1, spread), 0.5f };
            if (step.first == MEASURE_MEAN) {
                for (uint each = 0; each < measuring.colours; each++)
                    lines[each] = around_mean;
            } else if (step.first == MEASURE_RANGE) {
                lines[band] = stretched;
            } else {
                lines[band] = binned;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

        const Line line = lines[band];
        for (uint index = item; index < (all_bins ? area : 0); index += items) {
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
        for (uint other = 0; other < (all_bins ? items : 0); other++) {
            reached += other < item ? counts[other] : 0;
            total += counts[other];
        }
        for (uint bin = first_bin; bin < end_bin; bin++) {
            reached += bins[bin];
            bins[bin] = as_uint(total ? divide(reached, total) * measuring.white : line.origin);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
