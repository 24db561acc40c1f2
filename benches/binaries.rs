//! Reading compiled GPU code, and comparing saved arrays.

use std::time::Instant;

use crate::support::{Project, captures, utf8};
use crate::{Cost, goal, medians, once, show, time};

#[allow(dead_code, unused_imports)]
#[path = "../src/arrays/mod.rs"]
mod arrays;

const WHEEL: &str = "onnxruntime-rocm==1.22.2.post3";
const LIBRARY: &str = "onnxruntime/capi/libonnxruntime_providers_rocm.so";

/// It needs pip's index, and LLVM's tools.
pub fn kernels() {
    let project = Project::new();
    project.sh(&format!(
        "python3 -m pip download -q --no-deps --python-version 3.12 --only-binary :all: {WHEEL}
        python3 -m zipfile -e *.whl .; mv {LIBRARY} lib.so"
    ));
    let llvm = "sh -c 'llvm-objdump --offloading lib.so >/dev/null && llvm-readelf --notes lib.so.*gfx* >/dev/null'";
    goal("our time over LLVM's", against_llvm(&project, "lib.so", llvm), 1.0 / 12.0);

    // As in rocBLAS or aiter: one small code object for each kernel family and GPU.
    let library = captures("code-objects/hip-7.2/tiny-gfx90a-gfx942");
    project.sh(&format!(
        "cp '{}' tiny; llvm-objdump --offloading tiny >/dev/null; mkdir small
        for n in $(seq 500); do for gpu in gfx90a gfx942; do cp tiny.*$gpu small/k$n-$gpu.co; done; done",
        library.display()
    ));
    println!("  a folder of 1,000 code objects");
    against_llvm(&project, "small", "sh -c 'llvm-readelf --notes small/* >/dev/null'");
}

/// Gives the slower of our two times, over that of `llvm`.
fn against_llvm(project: &Project, path: &str, llvm: &str) -> f64 {
    let quiet = |flags| format!("sh -c 'exec $P kernels {path} {flags} >/dev/null'");
    let [llvm, text, json] = time(project, [llvm, &quiet(""), &quiet("--format json")]);
    show("LLVM's tools", llvm);
    show("probegate kernels", text);
    show("the same, as JSON", json);
    text.seconds.max(json.seconds) / llvm.seconds
}

const SAVE: &str = "import numpy as np
a = np.random.default_rng(0).standard_normal(250_000_000, dtype=np.float32)
np.save('a.npy', a); np.save('b.npy', a * np.float32(1.00001)); np.save('small.npy', a[:25_000_000])";
const IS_CLOSE: &str = "python3 -c \"import numpy as np; assert np.isclose(np.load('b.npy'), np.load('a.npy'), rtol=1e-3, atol=1e-5).all()\"";

pub fn saved_arrays() {
    let project = Project::new();
    project.write("save.py", SAVE);
    project.sh("python3 save.py");
    let ours = || {
        let began = Instant::now();
        let [a, b] =
            ["a.npy", "b.npy"].map(|name| arrays::Tensors::open(&project.dir.join(name)).unwrap());
        let tally = arrays::compare(&b, &a, arrays::Tolerance { rtol: 1e-3, atol: 1e-5 }).unwrap();
        assert_eq!((tally.elements, tally.differing), (250_000_000, 0));
        Cost { seconds: began.elapsed().as_secs_f64(), mb: f64::NAN }
    };
    let [numpy, ours] =
        medians(|index| if index == 0 { once(&project, IS_CLOSE, 0).0 } else { ours() });
    show("numpy.load and numpy.isclose, on two files of 1 GB", numpy);
    show("our comparison", ours);
    goal("our time over numpy's", ours.seconds / numpy.seconds, 0.5);

    for name in ["small.npy", "a.npy"] {
        let gate = Project::plain(&format!(
            "gates: {{ g: {{ run: [ln, '{}/{name}', out.npy], baseline: {{ target: t, arrays: {{ a: {{ path: out.npy }} }} }} }} }}",
            utf8(&project.dir)
        ));
        gate.edit("probegate.yaml", "targets: {", "targets: { u: { host: true },");
        let [run] = medians(|_| {
            gate.sh("rm -rf ../out; sync");
            once(&gate, "$P run --out ../out", 0).0
        });
        show(&format!("a whole run that keeps and compares {name}"), run);
        if name == "a.npy" {
            goal("its time in seconds", run.seconds, 5.75);
        }
    }
}
