// Shows whether a back end tells a kernel its place in the grid, and serves each kind of memory.

constant uint factors[4] = { 3, 5, 7, 11 };

// Each work-item writes one word, which mixes all that it can ask with a word of its neighbour's.
// Mirrors `expected` in src/device/cuda/check.rs.
kernel void check(global uint *words, constant uint *seed)
{
    local uint exchange[8];
    const uint item = (get_local_id(2) * 2 + get_local_id(1)) * 2 + get_local_id(0);
    uint word = seed[0] + get_work_dim();
    for (uint axis = 0; axis < 3; axis++)
        word = (((word * 31 + get_global_id(axis)) * 31 + get_group_id(axis)) * 31 + get_num_groups(axis)) * 31
               + get_global_size(axis) + get_global_offset(axis);
    exchange[item] = word;
    barrier(CLK_LOCAL_MEM_FENCE);
    words[(get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) + get_global_id(0)] =
        exchange[item ^ 1] * factors[item % 4];
}
