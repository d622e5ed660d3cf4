//! Hides the fields of a footer that the parquet crate rejects and other readers skip.
//!
//! A footer is a struct in Thrift's compact protocol, where a field's header holds its type and the distance of its id
//! from the previous one. Raising that distance makes the field, and the optional ones after it, unknown.

const BOOLEAN_TRUE: u8 = 1;
const BOOLEAN_FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

const MAX_ID_DISTANCE: u8 = 15;
const MAX_DEPTH: usize = 32;

/// Paths of field ids from `FileMetaData`.
const PHYSICAL_TYPE: &[u64] = &[2, 1];
const LOGICAL_TYPE: &[u64] = &[2, 10];
const BLOOM_FILTER_LENGTH: &[u64] = &[4, 1, 3, 15];
/// The header of `LogicalType.UUID`, and the zigzag encoding of `FIXED_LEN_BYTE_ARRAY`.
const UUID_HEADER: u8 = (14 << 4) | STRUCT;
const FIXED_LEN_BYTE_ARRAY: u8 = 14;

/// Edits `footer` in place. Returns `None` if it is not valid Thrift.
pub(super) fn hide_invalid_fields(footer: &mut [u8]) -> Option<()> {
    Cursor { bytes: footer, position: 0, path: Vec::new() }.visit_value(STRUCT, 0)
}

struct Cursor<'a> {
    bytes: &'a mut [u8],
    position: usize,
    path: Vec<u64>,
}

impl Cursor<'_> {
    fn read_byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.position)?;
        self.position += 1;
        Some(byte)
    }

    fn read_varint(&mut self) -> Option<u64> {
        let mut value = 0_u64;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.read_byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn visit_value(&mut self, value_type: u8, depth: usize) -> Option<()> {
        let byte_count = match value_type {
            _ if depth > MAX_DEPTH => return None,
            BOOLEAN_TRUE | BOOLEAN_FALSE | BYTE => 1,
            I16 | I32 | I64 => return self.read_varint().map(drop),
            DOUBLE => 8,
            BINARY => usize::try_from(self.read_varint()?).ok()?,
            LIST => return self.visit_list(depth),
            STRUCT => return self.visit_struct(depth),
            _ => return None,
        };
        self.position = self.position.checked_add(byte_count).filter(|&end| end <= self.bytes.len())?;
        Some(())
    }

    fn visit_list(&mut self, depth: usize) -> Option<()> {
        let header = self.read_byte()?;
        let length = if header >> 4 == 0xf { self.read_varint()? } else { u64::from(header >> 4) };
        (0..length).try_for_each(|_| self.visit_value(header & 0xf, depth + 1))
    }

    fn visit_struct(&mut self, depth: usize) -> Option<()> {
        let (mut id, mut physical_type) = (0_u64, None);
        loop {
            let header_position = self.position;
            let header = self.read_byte()?;
            if header == 0 {
                return Some(());
            }
            let (distance, field_type) = (header >> 4, header & 0xf);
            id = if distance == 0 { self.read_varint()? >> 1 } else { id.checked_add(u64::from(distance))? };
            self.path.push(id);
            let first_byte = self.bytes.get(self.position).copied();
            if self.path == PHYSICAL_TYPE {
                physical_type = first_byte;
            }
            // Dremio used this id for a list, before the format assigned it.
            let is_private_field = self.path == BLOOM_FILTER_LENGTH && field_type != I32;
            let is_inapplicable_uuid = self.path == LOGICAL_TYPE
                && first_byte == Some(UUID_HEADER)
                && physical_type != Some(FIXED_LEN_BYTE_ARRAY);
            if distance > 0 && (is_private_field || is_inapplicable_uuid) {
                self.bytes[header_position] = (MAX_ID_DISTANCE << 4) | field_type;
            }
            // The header of a boolean field holds its value.
            if !matches!(field_type, BOOLEAN_TRUE | BOOLEAN_FALSE) {
                self.visit_value(field_type, depth + 1)?;
            }
            self.path.pop();
        }
    }
}
