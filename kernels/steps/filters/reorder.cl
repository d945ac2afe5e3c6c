// Puts a general picture's bands in another order.

// `detail` has the source's band for each of the target's.
kernel void reorder_bands(STEP_ARGUMENTS)
{
    EACH_NUMBER;
    NUMBERS(step.target)[index] = NUMBERS_AT(step.source, x, y, bands)[work[step.detail + band]];
}
