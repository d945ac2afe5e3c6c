// Finds the decoder's true state at the start of every piece.
//
// A path begins at each piece in a guessed state, and goes on by one piece in each round, until it reaches a state
// that another path has had there. Wrong paths soon join the true one, so after a few rounds every piece has been read
// from its true state by some path. The front follows the true path through what has been read.

// A stream that has not synchronised after this many rounds is left to the CPU.
#define MAX_ROUNDS 128

// The pieces before its own that a group reads too.
#define LEAD_PIECES (GROUP - OWN_PIECES)

// The most states that are remembered for a piece. With six, dense photos take twice as many rounds.
#define SLOTS 8
#define NO_SLOT 15

// What reading a piece from one state gave: the blocks that ended, and the next piece's slot with the state on leaving.
#define OUTCOME(blocks, slot) ((blocks) | (slot) << 12)
#define OUTCOME_BLOCKS(outcome) ((outcome) & 4095)
#define OUTCOME_SLOT(outcome) ((outcome) >> 12)

// Fills the slots that no path has taken. No decoder has this state.
#define NO_STATE 0xffff

// Reads one of the group's pieces from `state`, without keeping its values. The result is the state on
// leaving, and from bit 16 the number of blocks that ended.
static uint scan_piece(global uchar *work, global const Jpeg *jpeg, local const ushort *tables,
                       local const uint *stream, uint piece, uint state)
{
    global const ushort *longer = AT(ushort, jpeg->tables) + jpeg->table_pairs * PAIR;
    const uint pairs = jpeg->pair_of_block, last = 2 * jpeg->mcu_blocks - 2;
    const uint end = (piece + 1) * PIECE_BITS;
    const uint run_limit = RUN_LIMIT(jpeg);
    Cursor cursor = cursor_at(stream, piece * PIECE_BITS + STATE_BITS(state));
    uint index = STATE_INDEX(state), shift = 2 * STATE_BLOCK(state), blocks = 0;
    uint pair = pairs >> shift & 3, table = pair * PAIR + (index ? TABLE : 0);
    // Selects, not branches: a late round runs one item alone, and takes as long as this chain.
    while (cursor.position < end) {
        const uint next_shift = shift == last ? 0 : shift + 2, next_table = (pairs >> next_shift & 3) * PAIR;
        index += ADVANCE(take_symbol(&cursor, stream, tables + table, longer));
        const bool ends = index >= 64;
        table = ends ? next_table : ac_table(pair, index, run_limit, cursor.position, end);
        pair = ends ? next_table / PAIR : pair;
        shift = ends ? next_shift : shift;
        index = ends ? 0 : index;
        blocks += ends;
    }
    return STATE(cursor.position - end, index, shift / 2) | blocks << 16;
}

// What a group knows of its pieces, and of the one after its last.
typedef struct {
    // The states in which paths have reached each piece.
    ushort states[GROUP + 1][SLOTS];
    ushort outcomes[GROUP + 1][SLOTS];
    // The slot from which a piece is to be read in the next round, or NO_SLOT.
    uchar unread[GROUP + 1];
    // Up to the front, the slot that the true path has.
    uchar true_slot[GROUP + 1];
    uchar begins_interval[GROUP + 1];
    // The first piece that the true path has not been followed through.
    uint front;
} Paths;

// Gives the slot of a piece that has `state`. A new state takes a free slot, and is read in the next round. Where none
// is free the path ends, unless it is the true one.
static uint arrive(local Paths *paths, uint piece, uint state, bool is_true)
{
    uint slot = 0;
    while (slot < SLOTS && paths->states[piece][slot] != state && paths->states[piece][slot] != NO_STATE)
        slot++;
    if (slot < SLOTS && paths->states[piece][slot] == state)
        return slot;
    if (slot == SLOTS && !is_true)
        return NO_SLOT;
    slot = min(slot, SLOTS - 1u);
    paths->states[piece][slot] = state;
    paths->unread[piece] = slot;
    return slot;
}

// Follows the true path as far as it has been read, and has the next round read on from there.
static void advance_front(local Paths *paths, uint count)
{
    uint piece = paths->front, slot = paths->true_slot[piece];
    while (piece < count) {
        const uint next = OUTCOME_SLOT(paths->outcomes[piece][slot]);
        if ((paths->unread[piece] == slot) | (next == NO_SLOT))
            break;
        paths->true_slot[++piece] = slot = next;
    }
    paths->unread[piece] = slot;
    paths->front = piece;
}

// In the first pass a group takes its guess for true, but begins LEAD_PIECES before its own pieces, so that it is nearly
// always right by then. The second pass mends the groups that were not, from the state in which the group before was left.
// So no group waits for another.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void synchronise(global uchar *work, uint images, uint is_second)
{
    local uint4 tables[3 * PAIR / 8];
    local uint stream[LOCAL_WORDS];
    local Paths paths;
    // The pieces to read, each with its slot from bit 12. They are packed, so that late rounds keep few items running.
    local ushort todo[GROUP];
    local uint todo_count;

    global DecodeEntry *entry = find_entry(work, images, PIECE_GROUPS);
    global const Jpeg *jpeg = AT(Jpeg, entry->jpeg);
    const uint group = get_group_id(0) - entry->first_group[PIECE_GROUPS];
    const uint lead = is_second || group == 0 ? 0 : LEAD_PIECES, first = group * OWN_PIECES - lead;
    bool has_work = entry->jpeg && first + lead < jpeg->piece_count;
    global ushort2 *border = AT(ushort2, has_work ? jpeg->borders : 0) + group;
    if (has_work && is_second)
        has_work = group > 0 && border[-1].y != border[0].x;
    const uint item = get_local_id(0), count = has_work ? min(lead + OWN_PIECES, jpeg->piece_count - first) : 0;
    global uint *exits = AT(uint, has_work ? jpeg->exits : 0) + first;

    if (has_work) {
        load_tables(tables, AT(ushort, jpeg->tables), 2 * jpeg->table_pairs);
        load_pieces(stream, AT(uint, jpeg->stream) + first * PIECE_WORDS, count);
    }
    for (uint piece = item; has_work && piece <= count; piece += GROUP) {
        // The second pass begins with the first one's path, whose first state it replaces.
        const uint state = !is_second ? 0 : piece == 0 ? border[-1].y : (ushort)exits[piece - 1];
        const bool begins = first_piece(work, jpeg, find_interval(work, jpeg, first + piece)) == first + piece;
        const uint blocks = is_second && piece < count ? exits[piece] >> 16 : 0;
        for (uint slot = 0; slot < SLOTS; slot++) {
            paths.states[piece][slot] = slot > 0 ? NO_STATE : begins ? 0 : state;
            paths.outcomes[piece][slot] = OUTCOME(blocks, 0);
        }
        paths.unread[piece] = is_second && piece > 0 ? NO_SLOT : 0;
        paths.true_slot[piece] = 0;
        paths.begins_interval[piece] = begins;
    }
    if (item == 0)
        paths.front = todo_count = 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    make_run_tables((local ushort *)tables, has_work ? jpeg->table_pairs : 0);

    uint front = 0;
    for (uint round = 0; front < count && round < MAX_ROUNDS; round++) {
        if (item >= front && item < count && paths.unread[item] != NO_SLOT) {
            todo[atomic_inc(&todo_count)] = item | paths.unread[item] << 12;
            paths.unread[item] = NO_SLOT;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        const bool reads = item < todo_count;
        const uint piece = reads ? todo[item] & 4095 : 0, slot = reads ? todo[item] >> 12 : 0;
        const uint exit =
            reads ? scan_piece(work, jpeg, (local const ushort *)tables, stream, piece, paths.states[piece][slot]) : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (reads) {
            const uint next = paths.begins_interval[piece + 1] ? 0 : arrive(&paths, piece + 1, (ushort)exit, piece == front);
            paths.outcomes[piece][slot] = OUTCOME(exit >> 16, next);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item == 0) {
            advance_front(&paths, count);
            todo_count = 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        front = paths.front;
    }

    if (item >= lead && item < count) {
        const uint blocks = OUTCOME_BLOCKS(paths.outcomes[item][paths.true_slot[item]]);
        const ushort exit = paths.states[item + 1][paths.true_slot[item + 1]];
        exits[item] = exit | blocks << 16;
        AT(uint4, jpeg->sums)[first + item] = (uint4)(blocks, 0, 0, 0);
        if (item + 1 == count) {
            // The next group has built on the first pass's border.
            const bool moved = is_second && first + count < jpeg->piece_count && exit != border->y;
            if (!is_second)
                *border = (ushort2)(paths.states[lead][paths.true_slot[lead]], exit);
            if (front < count || moved)
                atomic_or(&entry->unsynchronised, 1);
        }
    }
}
