//! The items of a HEIF file: their types, properties and data, and the references between them.

use std::collections::BTreeMap;

use crate::codec::boxes::{Fields, NamedBox, boxes, find};

/// A file with more items is taken for damaged. A phone's 200 megapixels are 800 tiles.
pub const MAX_ITEMS: usize = 8192;
/// The highest number by which an item can name a property.
const MAX_PROPERTIES: usize = 0x7fff;

/// What the `meta` box says.
pub struct Items<'a> {
    pub primary: usize,
    pub file_len: usize,
    items: BTreeMap<usize, Item<'a>>,
    properties: Vec<NamedBox<'a>>,
    /// The boxes in `iref`, and the bytes of an id in them.
    references: (&'a [u8], usize),
}

#[derive(Default)]
struct Item<'a> {
    kind: [u8; 4],
    /// The numbers of its properties, and the bytes of each.
    properties: (&'a [u8], usize),
    location: Option<Location<'a>>,
}

/// An item's entry in `iloc`.
struct Location<'a> {
    /// The bytes from which the offsets count. `None` if they lie in another file or item.
    source: Option<&'a [u8]>,
    base: usize,
    count: usize,
    extents: &'a [u8],
    /// The bytes of an extent's index, offset and length.
    field_lens: [usize; 3],
}

/// One property of an item.
pub struct Property<'a> {
    pub name: &'a [u8; 4],
    pub contents: &'a [u8],
    /// Whether the item cannot be shown without it.
    pub is_essential: bool,
}

impl<'a> Items<'a> {
    /// Reads the contents of the `meta` box of `file`. `None` if they are malformed.
    pub fn read(file: &'a [u8], meta: &'a [u8]) -> Option<Self> {
        let meta = meta.get(4..)?;
        let (mut primary, id_len) = after_version(find(meta, b"pitm")?)?;
        let properties = find(meta, b"iprp")?;
        let references = find(meta, b"iref").and_then(after_version);
        let mut items = Self {
            primary: primary.number(id_len)?,
            file_len: file.len(),
            items: BTreeMap::new(),
            properties: boxes(find(properties, b"ipco")?).take(MAX_PROPERTIES).collect(),
            references: references.map_or((&[], 2), |(fields, id_len)| (fields.0, id_len)),
        };
        items.read_kinds(find(meta, b"iinf")?)?;
        items.read_locations(find(meta, b"iloc")?, file, find(meta, b"idat"))?;
        for (_, associations) in boxes(properties).filter(|(name, _)| *name == b"ipma") {
            items.read_associations(associations)?;
        }
        Some(items)
    }

    fn read_kinds(&mut self, list: &'a [u8]) -> Option<()> {
        let (mut list, count_len) = after_version(list)?;
        list.number(count_len)?;
        for (_, entry) in boxes(list.0) {
            let mut fields = Fields(entry);
            let (version, _) = fields.version_and_flags()?;
            let id = fields.number(if version < 3 { 2 } else { 4 })?;
            let _protection = fields.number(2)?;
            self.items.insert(id, Item { kind: *fields.name()?, ..Item::default() });
            if self.items.len() > MAX_ITEMS {
                return None;
            }
        }
        Some(())
    }

    fn read_locations(&mut self, list: &'a [u8], file: &'a [u8], inline: Option<&'a [u8]>) -> Option<()> {
        let mut fields = Fields(list);
        let (version, _) = fields.version_and_flags()?;
        let lens = fields.number(2)?;
        let field_lens = [if version == 0 { 0 } else { lens & 15 }, lens >> 12, lens >> 8 & 15];
        let id_len = if version < 2 { 2 } else { 4 };
        for _ in 0..fields.number(id_len)? {
            let id = fields.number(id_len)?;
            let method = if version == 0 { 0 } else { fields.number(2)? & 15 };
            let source = match (method, fields.number(2)?) {
                (0, 0) => Some(file),
                (1, _) => inline,
                _ => None,
            };
            let base = fields.number(lens >> 4 & 15)?;
            let count = fields.number(2)?;
            let extents = fields.bytes(count * field_lens.iter().sum::<usize>())?;
            if let Some(item) = self.items.get_mut(&id) {
                item.location = Some(Location { source, base, count, extents, field_lens });
            }
        }
        Some(())
    }

    fn read_associations(&mut self, list: &'a [u8]) -> Option<()> {
        let mut fields = Fields(list);
        let (version, flags) = fields.version_and_flags()?;
        let number_len = 1 + (flags & 1);
        for _ in 0..fields.number(4)? {
            let id = fields.number(if version == 0 { 2 } else { 4 })?;
            let count = fields.number(1)?;
            let numbers = fields.bytes(count * number_len)?;
            if let Some(item) = self.items.get_mut(&id) {
                item.properties = (numbers, number_len);
            }
        }
        Some(())
    }

    pub fn kind(&self, id: usize) -> Option<&[u8; 4]> {
        self.items.get(&id).map(|item| &item.kind)
    }

    /// An item's properties, in the order in which they apply.
    pub fn properties(&self, id: usize) -> impl Iterator<Item = Property<'a>> {
        let (numbers, len) = self.items.get(&id).map(|item| item.properties).unwrap_or_default();
        numbers.chunks_exact(len.max(1)).filter_map(move |bytes| {
            let number = Fields(bytes).number(len)? & ((1 << (8 * len - 1)) - 1);
            let &(name, contents) = self.properties.get(number.checked_sub(1)?)?;
            Some(Property { name, contents, is_essential: bytes[0] >= 0x80 })
        })
    }

    pub fn property(&self, id: usize, name: &[u8; 4]) -> Option<&'a [u8]> {
        self.properties(id).find(|property| property.name == name).map(|property| property.contents)
    }

    /// The pieces of an item's data. `None` if they are not all there, or add up to more than their file.
    pub fn data(&self, id: usize) -> Option<Vec<&'a [u8]>> {
        let location = self.items.get(&id)?.location.as_ref()?;
        let source = location.source?;
        let mut fields = Fields(location.extents);
        let mut room = source.len();
        let mut pieces = Vec::with_capacity(location.count);
        for _ in 0..location.count {
            let [_index, offset, len] = location.field_lens.map(|len| fields.number(len));
            let rest = source.get(location.base.checked_add(offset?)?..)?;
            let piece = if len? == 0 { rest } else { rest.get(..len?)? };
            room = room.checked_sub(piece.len())?;
            pieces.push(piece);
        }
        Some(pieces)
    }

    /// The references of one kind, each from an item and to an item.
    pub fn references(&self, kind: &'static [u8; 4]) -> impl Iterator<Item = (usize, usize)> {
        let (list, id_len) = self.references;
        let pairs = move |(_, contents)| {
            let mut fields = Fields(contents);
            let from = fields.number(id_len)?;
            let count = fields.number(2)?;
            Some((0..count).map_while(move |_| Some((from, fields.number(id_len)?))))
        };
        boxes(list).filter(move |(name, _)| *name == kind).filter_map(pairs).flatten()
    }

    /// The items that have a reference of this kind to the primary one.
    pub fn referring(&self, kind: &'static [u8; 4]) -> impl Iterator<Item = usize> {
        self.references(kind).filter(|&(_, to)| to == self.primary).map(|(from, _)| from).take(MAX_ITEMS)
    }
}

/// The fields of a box after its version, and the bytes that this version gives an id or a count.
fn after_version(contents: &[u8]) -> Option<(Fields<'_>, usize)> {
    let mut fields = Fields(contents);
    let (version, _) = fields.version_and_flags()?;
    Some((fields, if version == 0 { 2 } else { 4 }))
}
