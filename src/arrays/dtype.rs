//! The types that a tensor's elements can have. `pieces` uses them to turn bytes into 64-bit
//! floats.

use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Dtype {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    #[strum(to_string = "float8_e4m3fn")]
    E4m3,
    #[strum(to_string = "float8_e4m3fnuz")]
    E4m3Fnuz,
    #[strum(to_string = "float8_e5m2")]
    E5m2,
    #[strum(to_string = "float8_e5m2fnuz")]
    E5m2Fnuz,
    #[strum(to_string = "float8_e8m0fnu")]
    E8m0,
    Float16,
    Bfloat16,
    Float32,
    Float64,
    Complex64,
    Complex128,
}

/// Some elements of one tensor.
#[derive(Default)]
pub struct Numbers {
    pub values: Vec<f64>,
    /// For complex numbers, each one's imaginary part.
    pub imaginary: Vec<f64>,
    /// For 64-bit integers, what each one's value lost in rounding.
    pub remainders: Vec<f64>,
}

/// A float of one byte that has no infinities.
fn small_float(byte: u8, fraction_bits: u8, bias: i32) -> f64 {
    let exponent = i32::from((byte & 0x7f) >> fraction_bits);
    let fraction = f64::from(byte & ((1 << fraction_bits) - 1)) / f64::from(1 << fraction_bits);
    let size = match exponent {
        0 => fraction * 2_f64.powi(1 - bias),
        _ => (1.0 + fraction) * 2_f64.powi(exponent - bias),
    };
    if byte & 0x80 == 0 { size } else { -size }
}

fn convert<const N: usize>(bytes: &[u8], into: &mut Vec<f64>, value: impl Fn([u8; N]) -> f64) {
    into.extend(bytes.as_chunks().0.iter().map(|&element| value(element)));
}

impl Dtype {
    /// In bytes.
    pub fn size(self) -> usize {
        use Dtype::*;
        match self {
            Bool | Int8 | Uint8 | E4m3 | E4m3Fnuz | E5m2 | E5m2Fnuz | E8m0 => 1,
            Int16 | Uint16 | Float16 | Bfloat16 => 2,
            Int32 | Uint32 | Float32 => 4,
            Int64 | Uint64 | Float64 | Complex64 => 8,
            Complex128 => 16,
        }
    }

    pub fn swap_byte_order(self, bytes: &mut [u8]) {
        let is_complex = matches!(self, Self::Complex64 | Self::Complex128);
        let size = if is_complex { self.size() / 2 } else { self.size() };
        bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }

    fn value_of_byte(self, byte: u8) -> f64 {
        match self {
            Self::Bool => f64::from(byte != 0),
            Self::Int8 => f64::from(byte as i8),
            Self::E4m3 if byte & 0x7f == 0x7f => f64::NAN,
            Self::E4m3 => small_float(byte, 3, 7),
            Self::E4m3Fnuz | Self::E5m2Fnuz if byte == 0x80 => f64::NAN,
            Self::E4m3Fnuz => small_float(byte, 3, 8),
            Self::E5m2Fnuz => small_float(byte, 2, 16),
            Self::E5m2 => f16::from_le_bytes([0, byte]).to_f64(),
            Self::E8m0 if byte == 0xff => f64::NAN,
            Self::E8m0 => 2_f64.powi(i32::from(byte) - 127),
            _ => f64::from(byte),
        }
    }

    /// Replaces `numbers` by the elements in these little-endian bytes.
    pub fn decode(self, bytes: &[u8], numbers: &mut Numbers) {
        let Numbers { values, imaginary, remainders } = numbers;
        values.clear();
        imaginary.clear();
        remainders.clear();
        let remainder = |whole: i128| (whole - whole as f64 as i128) as f64;
        match self {
            Self::Int16 => convert(bytes, values, |it| i16::from_le_bytes(it).into()),
            Self::Uint16 => convert(bytes, values, |it| u16::from_le_bytes(it).into()),
            Self::Int32 => convert(bytes, values, |it| i32::from_le_bytes(it).into()),
            Self::Uint32 => convert(bytes, values, |it| u32::from_le_bytes(it).into()),
            Self::Float16 => convert(bytes, values, |it| f16::from_le_bytes(it).to_f64_const()),
            Self::Bfloat16 => convert(bytes, values, |it| bf16::from_le_bytes(it).to_f32().into()),
            Self::Float32 => convert(bytes, values, |it| f32::from_le_bytes(it).into()),
            Self::Float64 => convert(bytes, values, f64::from_le_bytes),
            Self::Int64 => {
                convert(bytes, values, |it| i64::from_le_bytes(it) as f64);
                convert(bytes, remainders, |it| remainder(i64::from_le_bytes(it).into()));
            }
            Self::Uint64 => {
                convert(bytes, values, |it| u64::from_le_bytes(it) as f64);
                convert(bytes, remainders, |it| remainder(u64::from_le_bytes(it).into()));
            }
            Self::Complex64 => {
                let part =
                    |it, shift| f32::from_bits((u64::from_le_bytes(it) >> shift) as u32).into();
                convert(bytes, values, |it| part(it, 0_u32));
                convert(bytes, imaginary, |it| part(it, 32));
            }
            Self::Complex128 => {
                let part = |it, shift| f64::from_bits((u128::from_le_bytes(it) >> shift) as u64);
                convert(bytes, values, |it| part(it, 0_u32));
                convert(bytes, imaginary, |it| part(it, 64));
            }
            _ => {
                let table: [f64; 256] = std::array::from_fn(|byte| self.value_of_byte(byte as u8));
                convert(bytes, values, |[byte]| table[usize::from(byte)]);
            }
        }
    }
}
