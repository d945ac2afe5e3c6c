// Finds where each block of the region begins in the stream. One work-item reads one piece.

// A stream that has not synchronised after this many rounds is left to the CPU.
#define MAX_ROUNDS 128

// A group keeps its pieces in local memory. In global memory each item would read a cache line of its
// own, and at nearly every symbol one of them would miss and hold up the others. A gap after every
// 32 words spreads the pieces over the banks.
#define PIECE_WORDS (PIECE_BITS / 32)
#define SPREAD(index) ((index) + (index) / 32)
#define LOCAL_WORDS SPREAD(GROUP * PIECE_WORDS + 1)
#define LOCAL_WORD(index) stream[SPREAD(index)]

// Loads `count` pieces, and the word after them.
static void load_pieces(local uint *stream, global const uint *words, uint count)
{
    for (uint i = get_local_id(0); i < count * PIECE_WORDS + 1; i += GROUP)
        LOCAL_WORD(i) = big_endian(words[i]);
}

// Reads one of the group's pieces from `state`, without keeping its values. The result is the state on
// leaving, and from bit 16 the number of blocks that ended.
static uint scan_piece(global uchar *work, global const Jpeg *jpeg, local const ushort *tables,
                      local const uint *stream, uint piece, uint state)
{
    global const ushort *longer = AT(ushort, jpeg->tables) + jpeg->table_pairs * PAIR;
    const uint pairs = jpeg->pair_of_block, last = 2 * jpeg->mcu_blocks - 2;
    const uint end = (piece + 1) * PIECE_BITS;
    uint position = piece * PIECE_BITS + STATE_BITS(state);
    uint index = STATE_INDEX(state), shift = 2 * STATE_BLOCK(state), blocks = 0;
    uint table = (pairs >> shift & 3) * PAIR + (index ? TABLE : 0);
    // Selects, not branches: a late round runs one item alone, and takes as long as this chain.
    while (position < end) {
        const uint next_shift = shift == last ? 0 : shift + 2, next_table = (pairs >> next_shift & 3) * PAIR;
        const uint symbol = look_up(tables + table, longer, PEEK(LOCAL_WORD, position));
        position += TOTAL(symbol);
        index += ADVANCE(symbol);
        const bool ends = index >= 64;
        table = ends ? next_table : table | TABLE;
        shift = ends ? next_shift : shift;
        index = ends ? 0 : index;
        blocks += ends;
    }
    return STATE(position - end, index, shift / 2) | blocks << 16;
}

// Each piece is read from a guessed state, and again whenever the state in which the piece before
// it is left has changed. The first pass does that within each group. The second goes on from the
// state in which the first pass left the group before, so no group waits for another.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void synchronise(global uchar *work, uint images, uint is_second)
{
    local uint4 tables[3 * PAIR / 8];
    local uint stream[LOCAL_WORDS];
    local uint exits[GROUP];
    // The pieces to read are packed to the front, so that late rounds keep few items running.
    local ushort todo[GROUP];
    local uint todo_count[2];
    local uchar begins_interval[GROUP];

    global DecodeEntry *entry = find_entry(work, images, PIECE_GROUPS);
    global const Jpeg *jpeg = AT(Jpeg, entry->jpeg);
    const uint group = get_group_id(0) - entry->first_group[PIECE_GROUPS], first = group * GROUP;
    const bool has_work = entry->jpeg && first < jpeg->piece_count && !(is_second && group == 0);
    const uint item = get_local_id(0), count = has_work ? min((uint)GROUP, jpeg->piece_count - first) : 0;
    const uint incoming = has_work && is_second ? AT(uint, jpeg->borders)[group - 1] : 0;

    if (has_work) {
        load_tables(tables, AT(ushort, jpeg->tables), 2 * jpeg->table_pairs);
        load_pieces(stream, AT(uint, jpeg->stream) + first * PIECE_WORDS, count);
    }
    exits[item] = is_second && item < count ? AT(uint, jpeg->exits)[first + item] : 0;
    begins_interval[item] =
        item >= count || first_piece(work, jpeg, find_interval(work, jpeg, first + item)) == first + item;
    todo[item] = item;
    if (item == 0)
        todo_count[0] = is_second ? min(count, 1u) : count;
    barrier(CLK_LOCAL_MEM_FENCE);

    uint pending = todo_count[0];
    for (uint round = 0; pending > 0 && round < MAX_ROUNDS; round++) {
        const uint piece = todo[item];
        const uint state = begins_interval[piece] ? 0 : piece == 0 ? incoming : exits[piece - 1];
        if (item == 0)
            todo_count[~round & 1] = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < pending) {
            const uint exit = scan_piece(work, jpeg, (local const ushort *)tables, stream, piece, state);
            if ((ushort)exit != (ushort)exits[piece] && piece + 1 < count && !begins_interval[piece + 1])
                todo[atomic_inc(&todo_count[~round & 1])] = piece + 1;
            exits[piece] = exit;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        pending = todo_count[~round & 1];
    }

    if (item < count) {
        AT(uint, jpeg->exits)[first + item] = exits[item];
        AT(uint4, jpeg->sums)[first + item] = (uint4)(exits[item] >> 16, 0, 0, 0);
    }
    if (item + 1 == count) {
        const ushort border = exits[item];
        // The next group has built on the first pass's border.
        const bool moved = is_second && first + GROUP < jpeg->piece_count && border != AT(uint, jpeg->borders)[group];
        if (!is_second)
            AT(uint, jpeg->borders)[group] = border;
        if (pending > 0 || moved)
            atomic_or(&entry->unsynchronised, 1);
    }
}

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
    const uint base = piece / GROUP * GROUP * PIECE_BITS, start = piece * PIECE_BITS - base + STATE_BITS(state);
    const uint data_end = 8 * AT(uint2, jpeg->intervals)[interval].y - base, piece_end = (piece + 1) * PIECE_BITS - base;
    const uint end = min(data_end, piece_end);
    uint position = start;
    uint index = STATE_INDEX(state), block = STATE_BLOCK(state);
    int3 dc = 0;
    bool damaged = false;
    // Whole blocks in an inner loop would make items wait for each other's longest.
    while (position < end && mcu < stop) {
        const uint window = PEEK(LOCAL_WORD, position);
        const uint table = (pairs >> 2 * block & 3) * PAIR + (index ? TABLE : 0);
        const uint symbol = look_up(tables + table, longer, window);
        if (index == 0) {
            const uint component = components >> 2 * block & 3;
            const int sum = (component == 0 ? dc.x : component == 1 ? dc.y : dc.z) + value_of(symbol, window);
            dc = (int3)(component == 0 ? sum : dc.x, component == 1 ? sum : dc.y, component == 2 ? sum : dc.z);
            if (y >= top && x - left < width)
                block_starts[((y - top) * width + x - left) * mcu_blocks + block] =
                    (uint2)(base + position, (ushort)sum | TOTAL(symbol) << 16);
        }
        position += TOTAL(symbol);
        index += ADVANCE(symbol);
        if (index >= 64) {
            damaged |= index > 64 && ADVANCE(symbol) != END_OF_BLOCK;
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

    const bool has_read = position != start;
    return damaged || (has_read && position > data_end) || (data_end <= piece_end && mcu < stop);
}

// Runs `locate_in` for each piece, and flags the image if one is damaged.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void locate(global uchar *work, uint images)
{
    local uint4 tables[3 * PAIR / 8];
    local uint stream[LOCAL_WORDS];
    global DecodeEntry *entry = find_entry(work, images, PIECE_GROUPS);
    global const Jpeg *jpeg = AT(Jpeg, entry->jpeg);
    const uint first = (get_group_id(0) - entry->first_group[PIECE_GROUPS]) * GROUP;
    const bool has_work = entry->jpeg && !entry->unsynchronised && first < jpeg->piece_count;
    const uint item = get_local_id(0), count = has_work ? min((uint)GROUP, jpeg->piece_count - first) : 0;
    if (has_work) {
        load_tables(tables, AT(ushort, jpeg->tables), 2 * jpeg->table_pairs);
        load_pieces(stream, AT(uint, jpeg->stream) + first * PIECE_WORDS, count);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < count && locate_in(work, jpeg, (local const ushort *)tables, stream, first + item))
        atomic_or(&entry->damaged, 1);
}
