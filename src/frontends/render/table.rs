//! Lays cells out in columns that fit the terminal.

use super::style::{self, BOLD, DIM, PLAIN, Palette, Span, span};

const GAP: usize = 2;
const NARROWEST: usize = 8;

pub type Cell = Vec<Span>;

/// A Markdown table: cells wrap, and a rule follows the heading.
pub fn wrapped(rows: Vec<Vec<Cell>>, columns: usize) -> Vec<Vec<Span>> {
    let widths = column_widths(&rows, columns);
    let mut lines = Vec::new();
    // Too many columns for the screen: each row becomes a record.
    if widths.len() * (NARROWEST + GAP) > columns
        && widths.iter().sum::<usize>() + GAP * widths.len() >= columns
    {
        for row in &rows[1..] {
            let fields = rows[0]
                .iter()
                .zip(row)
                .map(|(name, cell)| [name.clone(), vec![span(PLAIN, ": ")], cell.clone()].concat());
            lines.extend(fields.flat_map(|field| style::wrap(field, columns)).chain([Vec::new()]));
        }
        return lines;
    }
    for (index, row) in rows.into_iter().enumerate() {
        lines.extend(wrapped_row(row, &widths));
        if index == 0 {
            lines.push(joined(widths.iter().map(|width| vec![span(DIM, &"─".repeat(*width))]), &widths));
        }
    }
    lines
}

fn wrapped_row(row: Vec<Cell>, widths: &[usize]) -> Vec<Vec<Span>> {
    let cells: Vec<_> = row.into_iter().zip(widths).map(|(cell, width)| style::wrap(cell, *width)).collect();
    let height = cells.iter().map(Vec::len).max().unwrap_or(0);
    (0..height)
        .map(|line| joined(cells.iter().map(|cell| cell.get(line).cloned().unwrap_or_default()), widths))
        .collect()
}

/// A list of things, one a line. The first column is a name to copy, so only the others are cut.
/// A list without a heading is help, whose cells wrap instead.
pub fn listing(heading: &[&str], rows: &[Vec<String>], columns: usize, palette: Palette) -> String {
    let wraps = heading.is_empty();
    let heading = (!heading.is_empty()).then(|| heading.iter().map(|name| vec![span(BOLD, name)]).collect());
    let rows: Vec<Vec<Cell>> = heading
        .into_iter()
        .chain(rows.iter().map(|row| row.iter().map(|cell| vec![span(PLAIN, cell)]).collect()))
        .collect();
    let names = rows.iter().filter_map(|row| row.first()).map(|name| style::width(name)).max().unwrap_or(0);
    let others: Vec<_> = rows.iter().map(|row| row.iter().skip(1).cloned().collect()).collect();
    let widths = [vec![names], column_widths(&others, columns.saturating_sub(names + GAP))].concat();
    let mut text = String::new();
    for row in rows {
        let row = row
            .into_iter()
            .zip(&widths)
            .map(|(cell, width)| if wraps { cell } else { style::clip(cell, *width) });
        for line in wrapped_row(row.collect(), &widths) {
            palette.write(&line, &mut text);
            text.push('\n');
        }
    }
    text
}

/// Each column's natural width, with the widest ones narrowed until all fit.
fn column_widths(rows: &[Vec<Cell>], columns: usize) -> Vec<usize> {
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let natural = |index| {
        rows.iter().filter_map(|row| row.get(index)).map(|cell: &Cell| style::width(cell)).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..count).map(natural).collect();
    let room = columns.saturating_sub(GAP * count.saturating_sub(1));
    let fits = |cap: &usize| widths.iter().map(|width| width.min(cap)).sum::<usize>() <= room;
    let cap = (4..=columns).rfind(fits).unwrap_or(4);
    widths.into_iter().map(|width| width.min(cap)).collect()
}

fn joined(cells: impl Iterator<Item = Cell>, widths: &[usize]) -> Vec<Span> {
    let mut line = Vec::new();
    for (cell, width) in cells.zip(widths) {
        let padding = " ".repeat(width.saturating_sub(style::width(&cell)) + GAP);
        line.extend(cell.into_iter().chain([(PLAIN, padding)]));
    }
    line.pop();
    line
}
