// The head of a slice's work buffer. Every offset in it counts bytes from the buffer's start.

// The launches in which images have different numbers of groups.
#define PIECE_GROUPS 0
#define BLOCK_GROUPS 1
#define COLOUR_GROUPS 2

// Mirrors `Entry` in src/exec/device/slice.rs. The buffer begins with one for each image that the device decodes.
typedef struct {
    // The offset of its description, or 0 if the host could not write one.
    uint jpeg;
    // For each such launch, the groups of all earlier images.
    uint first_group[3];
    // Kernels set these, and the CPU then decodes the sample.
    uint unsynchronised;
    uint damaged;
} Entry;
