// Finds where each block of the region begins in the stream.

// Replaces each value in one of an image's arrays of sums by the sum of those before it.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void accumulate(global uchar *work, uint array)
{
    local uint4 totals[GROUP];
    global const DecodeEntry *entry = AT(DecodeEntry, 0) + get_group_id(0);
    global const Jpeg *jpeg = AT(Jpeg, entry->jpeg);
    const uint count = entry->jpeg && !entry->unsynchronised ? jpeg->piece_count : 0;
    const uint item = get_local_id(0), share = (count + GROUP - 1) / GROUP;
    const uint start = item * share, end = min(start + share, count);
    global uint4 *values = AT(uint4, count ? jpeg->sums : 0) + array * count;

    uint4 subtotal = 0;
    for (uint i = start; i < end; i++)
        subtotal += values[i];
    uint4 sum = subtotal;
    for (uint reach = 1; reach < GROUP; reach *= 2) {
        totals[item] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item >= reach)
            sum += totals[item - reach];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    sum -= subtotal;
    for (uint i = start; i < end; i++) {
        const uint4 value = values[i];
        values[i] = sum;
        sum += value;
    }
}

// Reads one piece from its true state, up to the region's last block. It records the region's blocks,
// sums the DC differences, and finds all damage, so `reconstruct` reads only what is known to be sound.
// The result tells whether there is any damage.
static bool locate_in(global uchar *work, global const Jpeg *jpeg, local const ushort *tables,
                      local const uint *stream, uint piece)
{
    const uint interval = find_interval(work, jpeg, piece), interval_start = first_piece(work, jpeg, interval);
    const uint state = piece == interval_start ? 0 : AT(uint, jpeg->exits)[piece - 1];
    const uint mcu_blocks = jpeg->mcu_blocks, across = jpeg->mcus_across;
    const uint left = jpeg->left, top = jpeg->top, width = jpeg->width;
    const uint first_mcu = interval * jpeg->interval_mcus;
    const uint stop = min(first_mcu + jpeg->interval_mcus, (top + jpeg->height - 1) * across + left + width);
    uint mcu = first_mcu + (AT(uint4, jpeg->sums)[piece].x - AT(uint4, jpeg->sums)[interval_start].x) / mcu_blocks;
    uint y = mcu / across, x = mcu - y * across;

    global const ushort *longer = AT(ushort, jpeg->tables) + jpeg->table_pairs * PAIR;
    global uint2 *block_starts = AT(uint2, jpeg->index);
    const uint pairs = jpeg->pair_of_block, components = jpeg->component_of_block;
    // Positions count from the group's first piece.
    const uint base = piece / OWN_PIECES * OWN_PIECES * PIECE_BITS;
    const uint start = piece * PIECE_BITS - base + STATE_BITS(state);
    const uint data_end = 8 * AT(uint2, jpeg->intervals)[interval].y - base, piece_end = (piece + 1) * PIECE_BITS - base;
    const uint end = min(data_end, piece_end);
    const uint run_limit = RUN_LIMIT(jpeg);
    Cursor cursor = cursor_at(stream, start);
    uint index = STATE_INDEX(state), block = STATE_BLOCK(state);
    int3 dc = 0;
    bool damaged = false;
    while (cursor.position < end && mcu < stop) {
        const uint pair = pairs >> 2 * block & 3;
        if (index == 0) {
            const uint position = cursor.position, window = window_at(cursor);
            const uint symbol = take_symbol(&cursor, stream, tables + pair * PAIR, longer);
            const uint component = components >> 2 * block & 3;
            const int sum = (component == 0 ? dc.x : component == 1 ? dc.y : dc.z) + value_of(symbol, window);
            dc = (int3)(component == 0 ? sum : dc.x, component == 1 ? sum : dc.y, component == 2 ? sum : dc.z);
            if (y >= top && x - left < width)
                block_starts[((y - top) * width + x - left) * mcu_blocks + block] =
                    (uint2)(base + position, (ushort)sum | TOTAL(symbol) << 16);
            index = ADVANCE(symbol);
        }
        // With whole blocks here, items would wait for each other's longest.
        uint advance = 0;
#pragma unroll
        for (uint turn = 0; turn < 3; turn++) {
            if (index < 64 && cursor.position < end) {
                const uint table = ac_table(pair, index, run_limit, cursor.position, end);
                advance = ADVANCE(take_symbol(&cursor, stream, tables + table, longer));
                index += advance;
            }
        }
        if (index >= 64) {
            const bool has_end_symbol = advance - END_OF_BLOCK <= RUN_ADVANCE;
            damaged |= index > 64 && !has_end_symbol;
            index = 0;
            if (++block == mcu_blocks) {
                block = 0;
                mcu++;
                if (++x == across) {
                    x = 0;
                    y++;
                }
            }
        }
    }
    AT(uint4, jpeg->sums)[jpeg->piece_count + piece] = as_uint4((int4)(dc, 0));

    const bool has_read = cursor.position != start;
    return damaged || (has_read && cursor.position > data_end) || (data_end <= piece_end && mcu < stop);
}

// Runs `locate_in` for each piece, and flags the image if one is damaged.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void locate(global uchar *work, uint images)
{
    local uint4 tables[3 * PAIR / 8];
    local uint stream[LOCAL_WORDS];
    global DecodeEntry *entry = find_entry(work, images, PIECE_GROUPS);
    global const Jpeg *jpeg = AT(Jpeg, entry->jpeg);
    const uint first = (get_group_id(0) - entry->first_group[PIECE_GROUPS]) * OWN_PIECES;
    const bool has_work = entry->jpeg && !entry->unsynchronised && first < jpeg->piece_count;
    const uint item = get_local_id(0), count = has_work ? min((uint)OWN_PIECES, jpeg->piece_count - first) : 0;
    if (has_work) {
        load_tables(tables, AT(ushort, jpeg->tables), 2 * jpeg->table_pairs);
        load_pieces(stream, AT(uint, jpeg->stream) + first * PIECE_WORDS, count);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    make_run_tables((local ushort *)tables, has_work ? jpeg->table_pairs : 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < count && locate_in(work, jpeg, (local const ushort *)tables, stream, first + item))
        atomic_or(&entry->damaged, 1);
}
