//! `probegate kernels`, on real binaries.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Project, captures, lacks};

pub const PLAIN: &str = "hip-7.2/libtiny-gfx942.so";
pub const COMPRESSED: &str = "hip-7.2/libtiny-gfx90a-gfx942-compressed.so";

pub fn copy_binaries(project: &Project) {
    project.sh(&format!("cp -R '{}'/. .", captures("code-objects").display()));
}

fn binaries() -> Project {
    let project = Project::new();
    copy_binaries(&project);
    project
}

fn listing(project: &Project, arguments: &str) -> Value {
    project.probegate(&format!("kernels {arguments} --format json")).exits(0).json()
}

/// Overwrites bytes that lie `offset` after the first `mark` in a file.
fn patch(project: &Project, path: &str, mark: &[u8], offset: usize, new: &[u8]) {
    let mut bytes = std::fs::read(project.dir.join(path)).unwrap();
    let place = memchr::memmem::find(&bytes, mark).unwrap() + offset;
    bytes[place..][..new.len()].copy_from_slice(new);
    project.write(path, bytes);
}

/// One GPU's code object, cut out of the bundle in a real program.
pub fn code_object(gpu: &str) -> Vec<u8> {
    let program = std::fs::read(captures("code-objects/hip-7.2/tiny-gfx90a-gfx942")).unwrap();
    let bundle = &program[memchr::memmem::find(&program, b"__CLANG_OFFLOAD_BUNDLE__").unwrap()..];
    let id = format!("hipv4-amdgcn-amd-amdhsa--{gpu}");
    let id = memchr::memmem::find(bundle, id.as_bytes()).unwrap();
    let number = |at: usize| usize::from_le_bytes(bundle[at..][..8].try_into().unwrap());
    bundle[number(id - 24)..][..number(id - 16)].to_vec()
}

/// Writes a file for each of two GPUs, at a path in which `GPU` stands for its name.
pub fn write_for_each_gpu(project: &Project, path: &str) {
    for gpu in ["gfx90a", "gfx942"] {
        project.write(path.replace("GPU", gpu), code_object(gpu));
    }
}

#[test]
fn every_kernel_has_the_values_that_llvm_readelf_gives() {
    let project = binaries();
    let expected = project.read("expected.csv");
    let (header, rows) = expected.split_once('\n').unwrap();
    let row = |kernel: &Value| {
        let cells = header.trim().split(',').map(|key| kernel[key].to_string().replace('"', ""));
        cells.collect::<Vec<_>>().join(",")
    };
    let listed = listing(&project, "hip-6.4 hip-7.2");
    let listed: BTreeSet<_> = listed["kernels"].as_array().unwrap().iter().map(row).collect();
    assert_eq!(listed, rows.lines().map(str::to_owned).collect());
}

#[test]
fn a_kpack_archive_has_the_kernels_of_the_program_that_it_was_made_from() {
    let project = binaries();
    let without_file = |mut listed: Value| {
        listed["kernels"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|it| it["file"] = Value::Null);
        listed["kernels"].take()
    };
    let packed = without_file(listing(&project, "kpack/tiny_gfx90a.kpack kpack/tiny_gfx942.kpack"));
    assert_eq!(packed, without_file(listing(&project, "hip-7.2/tiny-gfx90a-gfx942")));
}

#[test]
fn a_library_whose_code_was_moved_to_kpack_is_not_said_to_have_none() {
    let said = binaries().probegate("kernels kpack/libtiny.so").exits(4);
    lacks(
        &said.says("its GPU code is in kpack archives, at ../.kpack/tiny_@GFXARCH@.kpack").said(),
        "no AMD",
    );
}

#[test]
fn a_file_with_no_code_for_the_architecture_exits_1() {
    let project = binaries();
    project.probegate("kernels /bin/sh expected.csv").exits(1).says("there is no AMD GPU code");
    project.probegate(&format!("kernels {PLAIN} --arch gfx90a")).exits(1);
    assert_eq!(
        listing(&project, &format!("{COMPRESSED} --arch gfx90a"))["files"][0]["archs"],
        json!(["gfx90a"])
    );
}

#[test]
#[ignore = "needs Python and binutils"]
fn wheels_static_libraries_and_several_bundles_in_one_section_are_read() {
    let project = binaries();
    project.sh(&format!(
        "objcopy --dump-section .hip_fatbin=a {COMPRESSED} scrap; objcopy --dump-section .hip_fatbin=b {PLAIN} scrap
        truncate -s %4096 a b; cat a b a >all; objcopy --add-section .hip_fatbin=all /bin/true three.so
        ar rc lib.a three.so; python3 -m zipfile -c tiny.whl three.so expected.csv"
    ));
    for (path, name) in [("all", "all"), ("lib.a", "lib.a"), ("tiny.whl", "tiny.whl!three.so")] {
        let listed = listing(&project, path);
        assert_eq!(listed["files"][0]["path"], name);
        assert_eq!(listed["kernels"].as_array().unwrap().len(), 5 * 17);
    }
    project.sh("truncate -s -100 tiny.whl");
    project.probegate("kernels .").exits(2).says("tiny.whl is cut or damaged");
}

#[test]
fn a_size_that_claims_too_much_is_refused_by_its_limit() {
    let project = binaries();
    patch(&project, COMPRESSED, b"CCOB", 16, &u64::MAX.to_le_bytes());
    project.probegate(&format!("kernels {COMPRESSED}")).exits(2).says("over the limit of 16 GiB");
    patch(&project, PLAIN, b"__CLANG_OFFLOAD_BUNDLE__", 24, &[0xff; 4]);
    project.probegate(&format!("kernels {PLAIN}")).exits(2).says("over the limit of 1000");
}

#[test]
fn a_compressed_bundle_with_a_wrong_checksum_is_refused() {
    let project = binaries();
    patch(&project, COMPRESSED, b"CCOB", 24, b"12345678");
    project.probegate(&format!("kernels {COMPRESSED}")).exits(2).says("its checksum is wrong");
}

#[test]
fn a_kernel_that_gains_spills_is_worse_and_one_that_loses_them_is_not() {
    let project = binaries();
    let older = "hip-6.4/libtiny-gfx942.so";
    project
        .probegate(&format!("kernels {PLAIN} --against {older}"))
        .exits(0)
        .says("0 for the worse");
    let changes = project
        .probegate(&format!("kernels {older} --against {PLAIN} --format json"))
        .exits(1)
        .json();
    let first = &changes["changes"][0];
    assert_eq!(first["symbol"], "into_agprs");
    assert_eq!(first["before"]["vgpr_spills"], 0);
    assert_eq!(first["after"]["vgpr_spills"], 46);
    assert_eq!(first["worse"], true);
}

#[test]
fn a_kernel_that_gains_scratch_or_spills_is_worse() {
    for (key, seen) in
        [(".private_segment_fixed_size", "scratch 0 -> 100"), (".sgpr_spill_count", "0 -> 100")]
    {
        let project = binaries();
        project.sh(&format!("cp {PLAIN} new.so"));
        patch(&project, "new.so", key.as_bytes(), key.len(), &[100]);
        project.probegate(&format!("kernels new.so --against {PLAIN}")).exits(1).says(seen);
    }
}

#[test]
fn waves_follow_the_descriptor_and_the_counts_follow_the_notes() {
    let project = Project::new();
    project.write("k.co", code_object("gfx942"));
    let count = b".vgpr_count\xcd\x01\x2e";
    patch(&project, "k.co", count, count.len() - 1, &[0]);
    let listed = listing(&project, "k.co");
    let kernels = listed["kernels"].as_array().unwrap();
    let kernel = kernels.iter().find(|it| it["symbol"] == "into_agprs").unwrap();
    assert_eq!([&kernel["vgpr"], &kernel["waves"]], [256, 1]);
}

#[test]
fn a_kernel_whose_static_lds_costs_it_waves_is_worse() {
    let project = binaries();
    project.sh(&format!("cp {PLAIN} new.so"));
    let key = b".group_segment_fixed_size\xcd";
    let old = [&key[..], &4000_u16.to_be_bytes()].concat();
    patch(&project, "new.so", &old, key.len(), &65_000_u16.to_be_bytes());
    project.probegate(&format!("kernels new.so --against {PLAIN}")).exits(1).says("waves 8 -> 4");
}

#[test]
fn a_kernel_that_is_in_two_files_is_compared_file_by_file() {
    let project = binaries();
    project.sh(&format!("mkdir old; cp {PLAIN} old/a.so; cp {PLAIN} old/b.so"));
    let key = b".private_segment_fixed_size";
    patch(&project, "old/b.so", key, key.len(), &[100]);
    project.sh("cp -R old new");
    project.probegate("kernels new --against old").exits(0);
    patch(&project, "new/a.so", key, key.len(), &[50]);
    project.probegate("kernels new --against old").exits(1).says("scratch 0 -> 50");
}

#[test]
fn an_architecture_that_vanishes_is_worse_and_comes_first() {
    let project = binaries();
    let lost = project.probegate(&format!("kernels {PLAIN} --against {COMPRESSED}")).exits(1);
    assert!(lost.stdout.starts_with("worse    gfx90a: the code that"), "{}", lost.stdout);
    project
        .probegate(&format!("kernels {COMPRESSED} --against {PLAIN}"))
        .exits(0)
        .says("added    gfx90a");
}

#[test]
fn a_build_that_loses_one_gpus_files_is_worse_though_other_files_have_that_gpu() {
    for (path, lost) in [
        ("blas/library/Kernels-GPU.hsaco", "blas/library/Kernels-gfx90a.hsaco"),
        ("blas/library/Gemm_GPU.co", "blas/library/Gemm_gfx90a.co"),
        ("hsa/GPU/moe/k.co", "hsa/gfx90a"),
    ] {
        let project = binaries();
        project.sh(&format!("mkdir old; cp {COMPRESSED} old"));
        for path in [path, "blas/library/Kernels-GPU.hsaco", "blaslt/library/Kernels-GPU.hsaco"] {
            write_for_each_gpu(&project, &format!("old/{path}"));
        }
        project.sh("cp -R old new");
        project.probegate("kernels new --against old").exits(0).says("0 changes");
        project.sh(&format!("rm -r new/{lost}"));
        let said = project.probegate("kernels new --against old").exits(1);
        said.says(&format!("gfx90a: the code that old/{lost}")).says("1 change, 1 for the worse");
        project.probegate("kernels new --against old --arch gfx90a").exits(1);
        project.probegate("kernels new --against old --arch gfx942").exits(0);
    }
}

#[test]
fn files_of_one_name_are_told_apart_by_their_folders() {
    let project = binaries();
    write_for_each_gpu(&project, "old/GPU/a/k.co");
    write_for_each_gpu(&project, "old/GPU/b/k.co");
    project.sh("cp -R old new; rm new/gfx90a/b/k.co");
    project.probegate("kernels new --against old").exits(1).says("old/gfx90a/b/k.co");
    let lds = b".group_segment_fixed_size\xcd";
    patch(&project, "old/gfx942/b/k.co", lds, lds.len(), &65000u16.to_be_bytes());
    project.sh("rm -r new; cp -R old new; cp old/gfx942/b/k.co new/gfx942/a");
    project.probegate("kernels new --against old").exits(1).says("waves");
}

#[test]
fn a_library_that_always_had_a_sets_kernels_does_not_make_up_for_it() {
    let project = binaries();
    write_for_each_gpu(&project, "old/library/k-GPU.co");
    project.sh(&format!("mkdir new; cp {COMPRESSED} old; cp {COMPRESSED} new"));
    project.probegate("kernels new --against old").exits(1);
}

#[test]
fn files_for_each_gpu_may_be_renamed_or_linked_into_a_library() {
    let project = binaries();
    write_for_each_gpu(&project, "old/a-GPU.co");
    write_for_each_gpu(&project, "new/GPU/b.hsaco");
    project.probegate("kernels new --against old").exits(0);
    project.probegate(&format!("kernels {COMPRESSED} --against old")).exits(0);
    project.probegate(&format!("kernels {PLAIN} --against old")).exits(1).says("gfx90a");
}

#[test]
#[ignore = "needs binutils"]
fn code_is_found_in_any_section_and_in_a_windows_library() {
    let project = binaries();
    // The mark of the second code object lies across the end of the first megabyte.
    let mut data = code_object("gfx90a");
    data.resize((1 << 20) - 3, 0);
    project.write("objects", [data, code_object("gfx942")].concat());
    project.sh(&format!(
        "objcopy --dump-section .hip_fatbin=bundle {COMPRESSED} scrap
        objcopy --add-section .blobs=objects /bin/true objects.so
        objcopy --add-section .blobs=bundle /bin/true bundle.so
        objcopy -I binary -B i386:x86-64 -O pei-x86-64 bundle k.dll"
    ));
    for path in ["objects.so", "bundle.so", "k.dll"] {
        let listed = listing(&project, path);
        assert_eq!(listed["files"][0]["archs"], json!(["gfx90a", "gfx942"]), "{path}");
        assert_eq!(listed["kernels"].as_array().unwrap().len(), 2 * 17, "{path}");
    }
    project.sh("head -c 2000 objects >cut; objcopy --add-section .blobs=cut /bin/true cut.so");
    project.probegate("kernels cut.so").exits(4).says("embeds a code object that probegate cannot");
    project.write("marks", "__CLANG_OFFLOAD_BUNDLE__ and CCOB are only text here");
    project.sh("objcopy --add-section .words=marks /bin/true tool");
    project.probegate("kernels tool").exits(1).says("there is no AMD GPU code");
}

#[test]
fn a_file_that_cannot_be_read_is_neither_empty_nor_damaged() {
    let project = binaries();
    project.sh(&format!("mkdir odd; tar -cf odd/a.tar {PLAIN}; gzip <{PLAIN} >odd/a.so.gz; cp {COMPRESSED} odd/newer.so"));
    patch(&project, "odd/newer.so", b"CCOB", 4, &[9]);
    project.write("odd/older.co", code_object("gfx942"));
    patch(&project, "odd/older.co", b"\x7fELF", 8, &[0]);
    patch(&project, "odd/older.co", b"\x20\0\0\0AMDGPU\0", 7, &[0; 3]);
    project.write("odd/sparse.co", code_object("gfx942"));
    patch(&project, "odd/sparse.co", b".sgpr_count", 1, b"x");
    for (name, why) in [
        ("a.tar", "a tar archive"),
        ("a.so.gz", "a compressed file"),
        ("newer.so", "compressed in version 9"),
        ("older.co", "of version 2"),
        ("sparse.co", "notes of another form"),
    ] {
        let said = project.probegate(&format!("kernels odd/{name}")).exits(4).says(why).said();
        lacks(&said, "no AMD");
        lacks(&said, "damaged");
    }
    project.sh(&format!("cp {PLAIN} odd"));
    let said = project.probegate("kernels odd").exits(0).says("17 kernels").says("older.co").said();
    lacks(&said, "a.tar");
    project.probegate("kernels odd --against odd").exits(4);
}
