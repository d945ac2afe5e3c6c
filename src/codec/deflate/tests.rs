//! Compares streams that are inflated in turns with zlib's own results.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use zlib_rs::{DeflateConfig, Strategy};

use super::*;

/// Noise of a random spread, mixed with repeats of any length and distance.
fn plain_bytes(random: &mut Random) -> Vec<u8> {
    let len = random.random_range(0..1 << random.clone().random_range(0..18));
    let (spread, repeats) = (random.random_range(1..=8), random.random_range(0.0..0.3));
    let mut bytes = Vec::new();
    while bytes.len() < len {
        if bytes.is_empty() || !random.random_bool(repeats) {
            bytes.push(random.random::<u8>() >> random.random_range(0..spread));
            continue;
        }
        let [farthest, longest] = [16, 10].map(|bits| 1usize << random.random_range(0..bits));
        let distance = random.random_range(1..=farthest.min(bytes.len()));
        (0..random.random_range(0..longest)).for_each(|_| bytes.push(bytes[bytes.len() - distance]));
    }
    bytes
}

/// A stream with stored, fixed or dynamic blocks, which may be very short.
fn compressed(plain: &[u8], random: &mut Random) -> Vec<u8> {
    let strategies =
        [Strategy::Default, Strategy::Filtered, Strategy::HuffmanOnly, Strategy::Rle, Strategy::Fixed];
    let config = DeflateConfig {
        level: random.random_range(0..=9),
        mem_level: random.random_range(1..=9),
        strategy: strategies[random.random_range(0..strategies.len())],
        ..DeflateConfig::default()
    };
    zlib_rs::compress_slice(&mut vec![0; 2 * plain.len() + 64], plain, config).0.to_vec()
}

/// Each stream's bytes, where it must give at least the first length and has room for the second.
fn in_turns(streams: &[(Vec<u8>, usize, usize)]) -> Option<Vec<Vec<u8>>> {
    let mut outputs = Vec::from_iter(streams.iter().map(|&(.., room)| vec![0xaa; room]));
    let all = streams.iter().zip(&mut outputs);
    let all = all.map(|((data, least_len, _), output)| Inflation { data, output, least_len: *least_len });
    inflate_in_turns(&mut Vec::from_iter(all.map(Stream::new)))?;
    Some(outputs.into_iter().zip(streams).map(|(output, &(_, len, _))| output[..len].to_vec()).collect())
}

#[test]
fn any_number_of_streams_give_their_bytes() {
    for seed in 0..300 {
        let random = &mut Random::seed_from_u64(seed);
        let plain = Vec::from_iter((0..=seed as usize % MAX_STREAMS).map(|_| plain_bytes(random)));
        let streams = plain
            .iter()
            .map(|plain| (compressed(plain, random), plain.len(), plain.len() + seed as usize % 3 * 20));
        assert!(in_turns(&Vec::from_iter(streams)) == Some(plain), "seed {seed}");
    }
}

#[test]
fn a_damaged_stream_gets_the_verdict_of_zlib() {
    let mut refused = 0;
    for seed in 0..1000 {
        let random = &mut Random::seed_from_u64(seed);
        let plain = [plain_bytes(random), plain_bytes(random)];
        let mut streams = plain.each_ref().map(|plain| (compressed(plain, random), plain.len(), plain.len()));
        let (data, least_len, room) = &mut streams[1];
        let place = random.random_range(0..data.len());
        match seed % 5 {
            0 => data.truncate(place),
            1 => (*least_len, *room) = (*room / 2, *room / 2),
            2 => (*least_len, *room) = (*room + 1, *room + 50),
            3 => data[place % 40] ^= 1 << random.random_range(0..8),
            _ => data[place] ^= 1 << random.random_range(0..8),
        }
        let expected = Inflation { data, output: &mut vec![0; *room], least_len: *least_len }.inflate();
        refused += usize::from(expected.is_none());
        assert!(in_turns(&streams) == expected.map(|()| plain.to_vec()), "seed {seed}");
    }
    assert!(refused > 900, "{refused}");
}

#[test]
fn a_stream_of_many_empty_blocks_is_left_to_zlib() {
    // Four empty blocks with the fixed codes take five bytes.
    let empty_blocks = [0x02, 0x08, 0x20, 0x80, 0x00].repeat(1000);
    let plain = compressed(b"pixels", &mut Random::seed_from_u64(0));
    let data = [&plain[..2], &empty_blocks, &plain[2..]].concat();
    let output = &mut [0; 6];
    let mut streams = [Stream::new(Inflation { data: &data, output, least_len: 6 })];
    inflate_in_turns(&mut streams).unwrap();
    assert!(streams[0].position < 200, "{} bits were read here", streams[0].position);
    assert_eq!(output, b"pixels");
}
