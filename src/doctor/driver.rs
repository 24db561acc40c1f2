//! Checks for `doctor` whether AMD supports a target's ROCm on this machine's driver.

use crate::backend::{Exam, Health};
use crate::machine::DriverWindow;

pub(super) fn driver(exam: &mut Exam, id: &str, module: Option<String>, rocm: Option<&str>) {
    let Some(module) = module else {
        let message = "amdgpu gives no version, as when it came with the kernel";
        return exam.add(id, Health::Unknown, message, "");
    };
    match rocm.and_then(|rocm| DriverWindow::of(&module, rocm)) {
        Some(window) => {
            exam.add(id, Health::ok_if(window.fits), window.to_string(), DriverWindow::REMEDY)
        }
        None => exam.add(
            id,
            Health::Unknown,
            format!("amdgpu is {module}, whose window for this ROCm we do not know"),
            "see AMD's driver support matrix",
        ),
    }
}
