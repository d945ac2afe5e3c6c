// What the kernels in this folder share. `step.second` is the number of bands, or 0 for 8-bit RGB.

// Begins a kernel in which each item makes word `index` of the target: pixel (x, y) of 8-bit RGB, or else one `band` of it.
#define EACH_WORD                                           \
    const Step step = OWN_STEP;                             \
    const uint bands = step.second, words = max(bands, 1u); \
    EACH_PART(words);                                       \
    const uint band = part
