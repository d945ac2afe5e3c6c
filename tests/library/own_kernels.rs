//! Users' kernels, on whatever `opencl:0` is.

use feedmill::{DeviceChoice, Element, ErrorKind, Memory, OnError, Op, Output, Param, Source, Spec, When};

use crate::support::*;

fn on_device(source: Source, batch_size: usize) -> Spec {
    plain(source, batch_size).device(OPENCL)
}

/// The last result of `op` is the only output.
fn with_tensor(source: Source, batch_size: usize, op: Op) -> Spec {
    Spec::new(source, batch_size).device(OPENCL).op(op).output("own", Output::raw())
}

#[test]
fn it_gives_what_the_built_in_gives_wherever_it_stands() {
    let (crop, flip) = (|| Op::random_crop([9, 11]), || Op::horizontal_flip(0.5));
    let rust = || Op::custom("negative");
    let places: [&dyn Fn(Op) -> Vec<Op>; 8] = [
        &|op| vec![op, crop()],
        &|op| vec![crop(), flip(), op],
        &|op| vec![crop(), op.p(0.5).id("sometimes"), flip()],
        &|op| vec![Op::one_of([op, Op::new("grayscale")]), crop()],
        &|op| vec![op.clone(), rust(), flip(), op.clone(), op, rust().p(0.5), crop()],
        &|op| vec![Op::one_of([op.clone(), rust()]), op, crop()],
        &|op| vec![crop(), Op::new("cutmix"), op],
        &|op| vec![op, crop(), Op::new("cutmix")],
    ];
    let _keeps_the_programs = open_device();
    let spec = on_device(files(assorted(14)), 5).operator("negative", negative);
    for (at, place) in places.iter().enumerate() {
        let with = |op| run(place(op).into_iter().fold(spec.clone(), Spec::op));
        assert_same(&with(kernel(ONE_IMAGE, NEGATE)), &with(Op::new("invert")), at);
    }
    let spec = spec.op(crop()).op(Op::new("mixup"));
    let negated = Vec::from_iter(run(spec.clone())[0].image().iter().map(|level| !level));
    assert_same(run(spec.op(kernel(ONE_IMAGE, NEGATE)))[0].image(), &negated, "after mixup");
}

/// One kernel makes a tensor of each rank, and another reverses it. Both get their types as macros.
fn passes_tensors<T: Element + PartialEq + std::fmt::Debug>(element: fn(i32) -> T, formula: &str) {
    let body = format!("const int n = image[0].x + at; result[at] = {formula};");
    let make = kernel("global const IN0_T *image, global OUT0_T *result", &body);
    let reverse = kernel(
        "global const IN0_T *made, global OUT0_T *result, int len",
        "result[at] = made[len - 1 - at];",
    );
    for shape in [&[][..], &[1], &[7], &[3, 5], &[2, 1, 3, 1, 3]] {
        let make =
            make.clone().with("results.made", table(&format!("dtype = '{}', shape = {shape:?}", T::DTYPE)));
        let spec = with_tensor(tiles(3), 3, make).op(reverse.clone().with("scalars.len.int", "out0.len"));
        let len: usize = shape.iter().product();
        let row = |row| (0..len as i32).rev().map(move |at| at + i32::from(pixel(row, 0, 0)[0]));
        for memory in [Memory::Host, Memory::Device] {
            let batch = first(spec.clone().output("own", Output::raw().memory(memory)));
            let tensor = batch.tensor("own").unwrap();
            assert_eq!(tensor.shape(), [&[3], shape].concat());
            assert_eq!(tensor.device().is_some(), memory == Memory::Device);
            assert_eq!(values::<T>(&batch, "own"), Vec::from_iter((0..3).flat_map(row).map(element)));
        }
    }
}

#[test]
fn tensors_of_every_dtype_and_rank_pass_through() {
    let _keeps_the_programs = open_device();
    passes_tensors(|n| n as f32 - 0.5, "n - 0.5f");
    passes_tensors(|n| !n as u32, "~n");
    passes_tensors(|n| -n, "-n");
    passes_tensors(|n| n as u8, "n & 255");
    passes_tensors(|n| (n % 200 - 100) as i8, "n % 200 - 100");
    // Any byte but 0 is true.
    passes_tensors(|n| n % 3 != 0, "n % 3 * 100");
}

#[test]
fn it_takes_several_inputs_and_gives_several_results_of_inferred_shapes() {
    let (_folder, source) = tiles_with_tensors();
    let op = kernel(
        "global const uchar4 *image, global const float *gain, constant float *pair, \
         global uchar4 *small, global float *sums, global int *rounded, int width, int step",
        "small[at] = image[step * (get_global_id(1) * width + get_global_id(0))];
         if (at < 2) rounded[at] = sums[at] = *gain + pair[at];",
    );
    let results = "small = { size = ['(in0.height + step - 1) / step', '(in0.1 + 1) / 2'] }, \
                   sums = { like = 'in2' }, rounded = { like = 'in2', dtype = 'i32' }";
    let op = op.id("own").from(["input", "gain", "pair"]).with("results", table(results));
    let op = op.with("scalars", table("width = { int = 'in0.width' }, step = { int = 2 }"));
    let spec = on_device(source, 6).op(op).output("sums", Output::raw().from("own.sums"));
    let batch = first(spec.output("rounded", Output::raw().from("own.rounded")));
    let small = |row| (0..3).flat_map(move |y| (0..4).flat_map(move |x| pixel(row, 2 * y, 2 * x)));
    assert!(Seen::new(&batch).tensors[0] == (vec![6, 3, 4, 3], (0..6).flat_map(small).collect()));
    let sums = Vec::from_iter((0..6).flat_map(|row| [2 * row + 10, 2 * row + 20]));
    assert_eq!(values::<i32>(&batch, "rounded"), sums);
    assert_eq!(values::<f32>(&batch, "sums"), Vec::from_iter(sums.iter().map(|&sum| sum as f32)));
}

#[test]
fn scalars_are_drawn_for_each_sample_and_can_be_changed() {
    let op = kernel(
        "global const uchar4 *image, global float *drawn, float gain, int shift, int on",
        "drawn[at] = at == 0 ? gain : at == 1 ? shift : on;",
    );
    let op = op.with("results.drawn", table("dtype = 'f32', shape = [3]"));
    let op =
        op.with("scalars.gain.float", Param::uniform(2, 3)).with("scalars.shift.int", Param::uniform(-2, -1));
    let spec = with_tensor(tiles(32), 32, op.with("scalars.on.bool", Param::choice([0, 1])));
    let mut pipeline = start(spec.epochs(2));
    let handle = pipeline.handle();
    handle.set("ops.0.scalars.gain.float", 0.25, When::Epoch(1)).unwrap();
    let error = handle.set("ops.0.source", program(ONE_IMAGE, NEGATE), When::Epoch(1)).unwrap_err();
    assert_error(&error, ErrorKind::Spec, &["programs cannot change"]);
    let [before, after] = [(); 2].map(|()| values::<f32>(&next(&mut pipeline), "own"));
    let distinct = |drawn: &[f32], at: usize| {
        let mut column = Vec::from_iter(drawn.iter().copied().skip(at).step_by(3));
        column.sort_by(f32::total_cmp);
        column.dedup();
        column
    };
    assert!(
        distinct(&before, 0).len() == 32 && distinct(&before, 0).iter().all(|gain| (2.0..3.0).contains(gain))
    );
    assert_eq!([distinct(&before, 1), distinct(&before, 2)], [[-2.0, -1.0], [0.0, 1.0]]);
    assert_eq!(distinct(&after, 0), [0.25]);
}

/// Sums an image's reds, in one work-group that shares local memory.
fn summing() -> Op {
    let op = kernel(
        "global const uchar4 *image, global uint *result, int len",
        "local uint sums[32]; uint sum = 0;
         for (int n = at; n < len; n += 32) sum += image[n].x;
         sums[at] = sum;
         barrier(CLK_LOCAL_MEM_FENCE);
         if (at == 0) { for (int n = 1; n < 32; n++) sum += sums[n]; *result = sum; }",
    );
    let op = op.with("results.sum", table("dtype = 'u32', shape = []")).with("scalars.len.int", "in0.len");
    // `global` is rounded up to the group.
    op.with("global", [3, 1]).with("local", [8, 4])
}

fn red_sum(seed: usize, size: [usize; 2]) -> u32 {
    pixels(seed, size).into_iter().step_by(3).map(u32::from).sum()
}

#[test]
fn work_groups_share_local_memory_on_samples_of_any_size() {
    let sizes = [[1, 1], [130, 257], [2, 90], [33, 3]];
    let batch = first(with_tensor(files(sizes.map(|size| png(7, size)).into()), 4, summing()));
    assert_eq!(values::<u32>(&batch, "own"), sizes.map(|size| red_sum(7, size)));
}

#[test]
fn tensors_follow_skipped_and_replaced_rows() {
    let _keeps_the_programs = open_device();
    // The first fails when it is read, and the second only when it is decoded.
    let mut images = Vec::from_iter((0..5).map(|seed| png(seed, [40, 40])));
    images[0].clear();
    images[3].truncate(2000);
    let spec = with_tensor(files(images), 5, summing());
    for (policy, rows) in [(OnError::Skip, &[1, 2, 4][..]), (OnError::Replace, &[4, 1, 2, 2, 4])] {
        for memory in [Memory::Host, Memory::Device] {
            let batch = first(spec.clone().on_error(policy).output("own", Output::raw().memory(memory)));
            let expected = Vec::from_iter(rows.iter().map(|&row| red_sum(row, [40, 40])));
            assert_eq!(values::<u32>(&batch, "own"), expected, "{policy} {memory}");
        }
    }
}

#[test]
fn a_sample_whose_result_would_be_empty_fails_under_on_error() {
    let op = kernel(ONE_IMAGE, NEGATE).with("results.part.size", ["in0.height - 4", "in0.width"]);
    let spec = on_device(files(vec![png(0, [4, 7]), tile(1)]), 2).op(op).on_error(OnError::Skip);
    let batch = &run(spec)[0];
    assert_eq!(batch.image(), Vec::from_iter(pixels(1, [1, 7]).iter().map(|level| !level)));
    assert!(batch.failures[0].error.contains("`part`"), "{:?}", batch.failures);
}

#[test]
fn the_program_comes_from_a_file_or_a_search_folder_and_takes_options() {
    let (folder, _keeps_the_programs) = (folder(&[]), open_device());
    let (place, text) =
        (|name: &str| folder.path().join(name), program(ONE_IMAGE, "result[at] = SIGN image[at];"));
    write(&place("second/own.cl"), format!("\u{feff}{text}"));
    write(&place("third/own.cl"), "not to be reached");
    write(&place("other.cl"), &text);
    let (path, spec) = (|name: &str| place(name).display().to_string(), on_device(tiles(2), 2));
    let (op, expected) =
        (Op::kernel("own").with("options", "-DSIGN=~"), run(spec.clone().op(Op::new("invert"))));
    for (key, value) in
        [("file", path("other.cl").into()), ("search", Param::from(["first", "second", "third"].map(path)))]
    {
        assert_same(&run(spec.clone().op(op.clone().with(key, value))), &expected, key);
    }
    let error = spec.op(op.with("search", [path("first")])).check().unwrap_err();
    assert_error(&error, ErrorKind::Spec, &["own.cl", "own.spv", "first"]);
}

#[test]
fn a_change_to_an_included_file_is_noticed() {
    let (folder, _keeps_the_programs) = (folder(&[]), open_device());
    let source = format!("#include \"level.h\"\n{}", program(ONE_IMAGE, "result[at] = LEVEL;"));
    let op =
        Op::kernel("own").with("source", source).with("options", format!("-I {}", folder.path().display()));
    for level in [1, 2] {
        write(&folder.path().join("level.h"), format!("#define LEVEL {level}\n"));
        assert_eq!(run(on_device(tiles(1), 1).op(op.clone()))[0].image(), [level; 5 * 7 * 3]);
    }
}

#[test]
fn mistakes_are_errors_before_the_run() {
    let _keeps_the_programs = open_device();
    let (good, gain) = (|| kernel(ONE_IMAGE, NEGATE), |op: Op| op.with("scalars.gain.float", 1));
    let taking = |more: &str| kernel(&format!("{ONE_IMAGE}, {more}"), "");
    let must_be = "must be own(global uchar4* in0, global uchar4* out0, float gain)";
    let cases: [(Op, &[&str]); 15] = [
        (good().with("name", "owl"), &["no kernel `owl`", "`own`"]),
        (kernel(ONE_IMAGE, "first_mistake = 1;\nlast_mistake = 2;"), &["first_mistake", "last_mistake"]),
        (Op::kernel("own").with("source", ""), &["has no kernel `own`"]),
        (gain(good()), &["it is       own(global uchar4* image, global uchar4* result)", must_be]),
        (gain(taking("int gain")), &[must_be]),
        (gain(taking("global float *gain")), &[must_be]),
        (gain(taking("local float *gain")), &[must_be]),
        (gain(taking("float2 gain")), &[must_be]),
        (gain(taking("float bias, float gain")).with("scalars.bias.float", 0), &["float gain, float bias"]),
        (kernel("global float *image, global uchar4 *result", ""), &["global uchar4* in0"]),
        (good().with("local", [1024, 1024]), &["`local`", "1048576"]),
        (good().with("global", ["in0.depth"]), &["in0.depth"]),
        (good().with("results.wide.size", ["in1.width"]), &["in1.width"]),
        (good().with("file", "own.cl"), &["exclude each other"]),
        (good().with("results.sum", table("dtype = 'f32'")).p(0.5), &["remove `p`"]),
    ];
    for (op, parts) in cases {
        assert_error(&on_device(tiles(1), 1).op(op).check().unwrap_err(), ErrorKind::Spec, parts);
    }
    assert_error(&failure(plain(tiles(1), 1).op(good())), ErrorKind::Spec, &["needs an OpenCL device"]);
    assert!(plain(tiles(1), 1).op(good()).device(DeviceChoice::Auto).check().unwrap().device.is_some());
}

#[test]
fn a_program_from_the_disk_cache_still_has_its_arguments_checked() {
    // A context of its own has compiled nothing yet.
    let op = kernel(&format!("{ONE_IMAGE}, int unused"), NEGATE).with("scalars.unused.int", 0);
    let fresh = |op: Op| plain(tiles(2), 2).op(op).on_device(&OwnContext::create().wrap());
    let (expected, mut cached) = (run(fresh(op.clone())), Vec::new());
    let wrong = fresh(op.clone().with("scalars.unused", table("float = 0")));
    let error = wrong.warm(|step| cached.push((step.program.clone(), step.cached))).unwrap_err();
    assert!(cached.contains(&("own".into(), true)), "{cached:?}");
    assert_error(&error, ErrorKind::Spec, &["int unused", "float unused"]);
    assert_same(&run(fresh(op)), &expected, "from the cache");
}

#[test]
fn a_files_kernels_are_listed() {
    let folder = folder(&[]);
    let file = folder.path().join("two.cl");
    write(
        &file,
        "kernel void a(global IN0_T *x, global OUT0_T *y) {}\nkernel void b(constant int *x, float k) {}",
    );
    let kernels = open_device().kernels(&file, "-DOUT0_T=float").unwrap();
    let mut listed = Vec::from_iter(kernels.iter().map(ToString::to_string));
    listed.sort();
    assert_eq!(listed, ["a(global uchar4* x, global float* y)", "b(constant int* x, float k)"]);
}

#[test]
fn spirv_is_refused_where_the_device_does_not_take_it_or_the_file_is_none() {
    let (folder, device) = (folder(&[]), open_device());
    let versions =
        opencl3::device::get_device_info(device.raw_device(), opencl3::device::CL_DEVICE_IL_VERSION);
    let takes_it = versions.is_ok_and(|versions| String::from(versions).contains("SPIR-V"));
    // The cache has these bytes as OpenCL C.
    run(on_device(tiles(1), 1).op(kernel(ONE_IMAGE, NEGATE)));
    write(&folder.path().join("own.spv"), program(ONE_IMAGE, NEGATE));
    let op = Op::kernel("own").with("search", [folder.path().display().to_string()]);
    let reason = if takes_it { "not a SPIR-V module" } else { "does not take" };
    assert_error(&failure(on_device(tiles(1), 1).op(op)), ErrorKind::Spec, &["own.spv", reason, ".cl"]);
}
