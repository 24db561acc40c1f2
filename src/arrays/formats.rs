//! Reads the header of an `.npy`, `.npz` or `.safetensors` file, to find where each tensor's
//! elements are. `pieces` reads the elements later. Nothing is ever unpickled.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, bail, ensure};
use regex::Regex;
use serde::Deserialize;

use super::dtype::Dtype;

const NPY: &[u8] = b"\x93NUMPY";
const ZIP: &[u8] = b"PK";
const MAX_HEADER: u64 = 100 << 20;
/// A compressed `.npz` is unpacked to a temporary file.
const MAX_UNPACKED: u64 = 64 << 30;

pub struct Tensor {
    pub file: Rc<File>,
    /// Where its elements begin.
    pub offset: u64,
    pub dtype: Dtype,
    pub shape: Vec<u64>,
    pub is_big_endian: bool,
    /// Its first index changes fastest.
    pub is_fortran_order: bool,
}

/// By name. The one array of an `.npy` file has an empty name.
pub struct Tensors(pub BTreeMap<String, Tensor>);

impl Tensor {
    /// `size` is how many bytes its file has for it.
    fn check_size(self, size: u64) -> anyhow::Result<Self> {
        let needed =
            self.shape.iter().try_fold(self.dtype.size() as u64, |all, &n| all.checked_mul(n));
        let needed = needed.context("its shape is impossibly large")?;
        ensure!(needed == size, "its shape needs {needed} bytes, and it has {size}");
        Ok(self)
    }
}

impl Tensors {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = Rc::new(File::open(path)?);
        let size = file.metadata()?.len();
        let mut head = Vec::new();
        (&*file).take(9).read_to_end(&mut head)?;
        (&*file).rewind()?;
        if head.starts_with(NPY) {
            Ok(Self([(String::new(), npy(file, 0, size)?)].into()))
        } else if head.get(8) == Some(&b'{') {
            safetensors(file, size)
        } else if head.starts_with(ZIP) {
            npz(file)
        } else {
            bail!("it is not an .npy, .npz or .safetensors file")
        }
    }
}

fn read_header(mut reader: impl Read, length_bytes: usize) -> anyhow::Result<Vec<u8>> {
    let mut length = [0; 8];
    reader.read_exact(&mut length[..length_bytes])?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= MAX_HEADER, "its header claims {length} bytes, over the limit of 100 MiB");
    let mut header = Vec::new();
    reader.take(length).read_to_end(&mut header)?;
    ensure!(header.len() as u64 == length, "it ends within its header");
    Ok(header)
}

fn numpy_dtype(description: &str) -> anyhow::Result<Dtype> {
    Ok(match (description, description.get(1..).unwrap_or_default()) {
        // ml_dtypes saves bfloat16 as raw bytes that have a byte order, which numpy's own never do.
        ("<V2", _) => Dtype::Bfloat16,
        (_, "b1") => Dtype::Bool,
        (_, "i1") => Dtype::Int8,
        (_, "i2") => Dtype::Int16,
        (_, "i4") => Dtype::Int32,
        (_, "i8") => Dtype::Int64,
        (_, "u1") => Dtype::Uint8,
        (_, "u2") => Dtype::Uint16,
        (_, "u4") => Dtype::Uint32,
        (_, "u8") => Dtype::Uint64,
        (_, "f1") => Dtype::E5m2,
        (_, "f2") => Dtype::Float16,
        (_, "f4") => Dtype::Float32,
        (_, "f8") => Dtype::Float64,
        (_, "c8") => Dtype::Complex64,
        (_, "c16") => Dtype::Complex128,
        (_, "O") => {
            bail!("it contains pickled objects, which are never loaded; save plain numbers")
        }
        (_, "V1") => {
            bail!("numpy does not record which fp8 type it contains; save it with safetensors")
        }
        _ => bail!("its type, `{description}`, is not a number that can be compared"),
    })
}

/// The array that takes `size` bytes at `start`.
fn npy(file: Rc<File>, start: u64, size: u64) -> anyhow::Result<Tensor> {
    let mut reader = &*file;
    reader.seek(io::SeekFrom::Start(start))?;
    let mut magic = [0; NPY.len() + 2];
    reader.read_exact(&mut magic)?;
    ensure!(magic.starts_with(NPY), "it is not an .npy array");
    let header = read_header(reader, if magic[NPY.len()] == 1 { 2 } else { 4 })?;
    let offset = reader.stream_position()?;

    let header = String::from_utf8_lossy(&header);
    let field = |name: &str, value: &str| -> anyhow::Result<&str> {
        let found = Regex::new(&format!(r#"['"]{name}['"]\s*:\s*{value}"#))?.captures(&header);
        let found = found.and_then(|found| found.get(1));
        Ok(found.with_context(|| format!("its header has no plain `{name}`"))?.as_str())
    };
    let description = field("descr", r#"['"]([^'"]*)['"]"#)?;
    let sizes =
        field("shape", r"\(([^)]*)\)")?.split(',').map(str::trim).filter(|it| !it.is_empty());
    let tensor = Tensor {
        dtype: numpy_dtype(description)?,
        shape: sizes.map(str::parse).collect::<Result<_, _>>().context("its shape")?,
        is_big_endian: description.starts_with('>'),
        is_fortran_order: field("fortran_order", "(True|False)")? == "True",
        offset,
        file,
    };
    tensor.check_size(size.saturating_sub(offset - start))
}

fn npz(file: Rc<File>) -> anyhow::Result<Tensors> {
    let mut archive = zip::ZipArchive::new(BufReader::new(&*file))?;
    let mut tensors = BTreeMap::new();
    // Every member is copied, which checks its CRC, and gives a compressed one a place to be read.
    let unpacked = Rc::new(tempfile::tempfile()?);
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        let Some(name) = name.strip_suffix(".npy") else {
            bail!(
                "it contains {name}, so it is not a .npz file; a PyTorch checkpoint is a pickle, which is never loaded, so save it with safetensors"
            );
        };
        let start = (&*unpacked).seek(io::SeekFrom::End(0))?;
        let claimed = member.size();
        ensure!(
            start.saturating_add(claimed) <= MAX_UNPACKED,
            "it unpacks to over the limit of 64 GiB"
        );
        let mut content = BufReader::with_capacity(1 << 18, member.take(claimed + 1));
        let size = io::copy(&mut content, &mut &*unpacked)?;
        let tensor = npy(unpacked.clone(), start, size).with_context(|| format!("`{name}`"))?;
        ensure!(tensors.insert(name.to_owned(), tensor).is_none(), "it has `{name}` twice");
    }
    Ok(Tensors(tensors))
}

#[derive(Deserialize)]
struct SafetensorsEntry {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: [u64; 2],
}

fn safetensors_dtype(name: &str) -> anyhow::Result<Dtype> {
    Ok(match name {
        "BOOL" => Dtype::Bool,
        "I8" => Dtype::Int8,
        "I16" => Dtype::Int16,
        "I32" => Dtype::Int32,
        "I64" => Dtype::Int64,
        "U8" => Dtype::Uint8,
        "U16" => Dtype::Uint16,
        "U32" => Dtype::Uint32,
        "U64" => Dtype::Uint64,
        "F8_E4M3" => Dtype::E4m3,
        "F8_E4M3FNUZ" => Dtype::E4m3Fnuz,
        "F8_E5M2" => Dtype::E5m2,
        "F8_E5M2FNUZ" => Dtype::E5m2Fnuz,
        "F8_E8M0" => Dtype::E8m0,
        "F16" => Dtype::Float16,
        "BF16" => Dtype::Bfloat16,
        "F32" => Dtype::Float32,
        "F64" => Dtype::Float64,
        "C64" => Dtype::Complex64,
        _ => bail!("its type, `{name}`, is not one that can be compared; convert it first"),
    })
}

fn safetensors(file: Rc<File>, size: u64) -> anyhow::Result<Tensors> {
    let header = read_header(&*file, 8)?;
    let start = 8 + header.len() as u64;
    let mut entries: BTreeMap<String, serde_json::Value> =
        serde_json::from_slice(&header).context("its header")?;
    entries.remove("__metadata__");
    let read = |entry| {
        let SafetensorsEntry { dtype, shape, data_offsets: [first, end] } =
            serde_json::from_value(entry)?;
        ensure!(first <= end && end <= size - start, "it lies past the end of the file");
        let tensor = Tensor {
            file: file.clone(),
            offset: start + first,
            dtype: safetensors_dtype(&dtype)?,
            shape,
            is_big_endian: false,
            is_fortran_order: false,
        };
        tensor.check_size(end - first)
    };
    let mut tensors = BTreeMap::new();
    for (name, entry) in entries {
        let tensor = read(entry).with_context(|| format!("`{name}`"))?;
        tensors.insert(name, tensor);
    }
    Ok(Tensors(tensors))
}
