//! The values of a tree for some rows against a background, by groups of rows.
//!
//! A leaf cannot tell apart two rows that have the same fraction for each feature on its path. So
//! the walk keeps the rows in *groups* that are alike so far, and divides them further at each
//! edge. It does the same to the background. A group of rows and a group of the background are a
//! *pair* until some feature stops them both, after which no coalition reaches the leaves below.
//! Each leaf plays one game for each pair.
//!
//! A node has no more pairs than rows times background rows, which is what the original algorithm
//! visits. With `d` distinct features above it and no shared rows, it also has no more than `3^d`.
//! So a shallow tree costs O(nodes × (rows + background rows)), and not their product. A leaf
//! also costs its depth for each group, and `d` for each pair.
//!
//! Path-dependent values are those against one background row that every split shares among its
//! children. They come this way if the tree may share the explained rows too, as C4.5 does.

use std::ops::Range;

use super::block::{Block, Totals};
use super::game::{Games, Pattern, count_zeros};
use super::survey::{NODE_WORK, SurveyedTree};
use super::walk::{Edge, Pacer, Step, Walk};
use crate::{Context, Result, memory};

/// A fraction below this counts as zero. It keeps one over a factor far from overflow.
const MIN_FRACTION: f64 = 1e-280;

/// Rows that have had the same fractions at every edge of the path.
#[derive(Clone)]
struct Group {
    /// A range of [`Partition::rows`].
    rows: Range<usize>,
    /// The group one edge up that these rows were in.
    parent: usize,
    /// How much of each row passes the path's splits on the feature of the last edge.
    fraction: f64,
    /// Whether the group is in any pair. If not, it is dropped at the next edge.
    is_paired: bool,
    /// For a group of explained rows, its range of the node's list of partners.
    partners: Range<usize>,
}

/// The groups at one node.
#[derive(Clone, Default)]
struct Partition {
    rows: Vec<u32>,
    groups: Vec<Group>,
}

/// The explained rows, or the background, along the path.
#[derive(Default)]
struct Side {
    /// A partition for each depth.
    partitions: Vec<Partition>,
    /// For each group above the last edge, the groups that it was divided into.
    subgroups: Vec<Range<usize>>,
    /// Room for the rows of a group that an edge stops, that it passes, and that its split shares.
    buckets: [Vec<u32>; 3],
}

impl Side {
    /// Puts all the rows in one group at the root.
    fn start(&mut self, n_rows: usize, depth: usize) -> Result<()> {
        let len = self.partitions.len().max(depth + 1);
        memory::resize(&mut self.partitions, len, Partition::default())?;
        for bucket in &mut self.buckets {
            memory::resize(bucket, n_rows, 0)?;
        }
        let all =
            Group { rows: 0..n_rows, parent: 0, fraction: 1.0, is_paired: true, partners: 0..1 };
        self.partitions[0] =
            Partition { rows: memory::collect(0..n_rows as u32)?, groups: vec![all] };
        Ok(())
    }

    /// Divides each paired group by what `edge` does to its rows. `route` is that of the split.
    fn divide(&mut self, edge: &Edge, route: impl Fn(u32) -> Option<usize>) -> Result<()> {
        let (above, below) = self.partitions.split_at_mut(edge.depth);
        let parent = &above[edge.depth - 1];
        let child = &mut below[0];
        child.rows.clear();
        child.groups.clear();
        self.subgroups.clear();
        memory::reserve(&mut child.rows, parent.rows.len())?;
        memory::reserve(&mut child.groups, parent.rows.len().min(3 * parent.groups.len()))?;
        memory::reserve(&mut self.subgroups, parent.groups.len())?;

        let passing = [0.0, 1.0, edge.cover_fraction];
        for (index, group) in parent.groups.iter().enumerate() {
            let start = child.groups.len();
            if group.is_paired {
                let rows = &parent.rows[group.rows.clone()];
                let before = fraction_before(edge, above, index);
                if before == 0.0 {
                    child.push(rows, index, 0.0);
                } else {
                    let buckets = sort_into(&mut self.buckets, rows, edge.position, &route);
                    for (rows, passing) in buckets.into_iter().zip(passing) {
                        child.push(rows, index, before * passing);
                    }
                }
            }
            self.subgroups.push(start..child.groups.len());
        }
        Ok(())
    }

    /// Writes the fraction of each feature for a `group` at the end of the path. `players` has the
    /// index in `fractions` of each edge's feature.
    fn read_fractions(&self, mut group: usize, players: &[usize], fractions: &mut [f64]) {
        fractions.fill(f64::INFINITY);
        for (partition, &player) in self.partitions[1..].iter().zip(players).rev() {
            let Group { parent, fraction, .. } = partition.groups[group];
            if fractions[player] == f64::INFINITY {
                fractions[player] = fraction;
            }
            group = parent;
        }
    }
}

impl Partition {
    /// Adds a group, unless it would be empty.
    fn push(&mut self, rows: &[u32], parent: usize, fraction: f64) {
        if !rows.is_empty() {
            let start = self.rows.len();
            self.rows.extend_from_slice(rows);
            let rows = start..self.rows.len();
            let fraction = if fraction < MIN_FRACTION { 0.0 } else { fraction };
            self.groups.push(Group { rows, parent, fraction, is_paired: false, partners: 0..0 });
        }
    }
}

/// The fraction that a `group` at the parent of `edge` has for the edge's feature.
fn fraction_before(edge: &Edge, above: &[Partition], group: usize) -> f64 {
    if edge.previous == 0 {
        return 1.0;
    }
    let between = above[edge.previous + 1..].iter().rev();
    let ancestor = between.fold(group, |group, partition| partition.groups[group].parent);
    above[edge.previous].groups[ancestor].fraction
}

/// The `rows` that go to another child than that at `position`, to that child, and to all.
fn sort_into<'a>(
    [stopped, passed, shared]: &'a mut [Vec<u32>; 3],
    rows: &[u32],
    position: usize,
    route: impl Fn(u32) -> Option<usize>,
) -> [&'a [u32]; 3] {
    let mut n_stopped = 0;
    let mut n_passed = 0;
    let mut n_shared = 0;
    for &row in rows {
        let Some(choice) = route(row) else {
            shared[n_shared] = row;
            n_shared += 1;
            continue;
        };
        // Writing to both lists saves a branch that cannot be predicted.
        stopped[n_stopped] = row;
        passed[n_passed] = row;
        n_stopped += usize::from(choice != position);
        n_passed += usize::from(choice == position);
    }
    [&stopped[..n_stopped], &passed[..n_passed], &shared[..n_shared]]
}

/// The state of the path, and room for the games of a leaf.
#[derive(Default)]
pub struct Scratch {
    explained: Side,
    background: Side,
    /// For each depth, the background groups that each explained group in turn is paired with.
    partners: Vec<Vec<u32>>,
    /// For each edge of the path, the number of its feature among the path's distinct features.
    players: Vec<usize>,
    /// The slot of each of those features.
    slots: Vec<usize>,
    /// The fractions of one explained group, and then of each background group.
    fractions: Vec<f64>,
    /// What [`count_zeros`] gives for each background group.
    n_zeros: Vec<Option<usize>>,
    games: Games,
    pacer: Pacer,
}

/// Adds the values of `tree` for the rows of `block`, summed over the rows of `background`, to
/// `totals`. With no background they are path-dependent.
pub fn add_tree<'a>(
    tree: SurveyedTree<'a>,
    block: &Block,
    background: Option<&Block>,
    totals: &mut Totals,
    walk: &mut Walk<'a>,
    scratch: &mut Scratch,
    ctx: Context,
) -> Result<()> {
    let depth = tree.shape.depth;
    scratch.explained.start(block.n_rows(), depth)?;
    scratch.background.start(background.map_or(1, Block::n_rows), depth)?;
    let len = scratch.partners.len().max(depth + 1);
    memory::resize(&mut scratch.partners, len, Vec::new())?;
    scratch.partners[0] = vec![0];

    walk.start(depth, tree.slots)?;
    while let Some(step) = walk.step(tree.member.tree, tree.slots) {
        let Step::Down(edge) = step else { continue };
        let split = edge.split();
        let input = tree.slots.input_of(split);
        let route = |values: &[f64], row: u32| split.route(values[row as usize]);
        let values = block.values(input);
        scratch.explained.divide(&edge, |row| route(values, row))?;
        let values = background.map(|background| background.values(input));
        scratch.background.divide(&edge, |row| route(values?, row))?;
        scratch.pair_up(edge.depth, ctx)?;

        if scratch.partners[edge.depth].is_empty() {
            walk.skip_subtree();
        } else if edge.child.is_leaf() {
            scratch.number_players(walk.path())?;
            scratch.play(tree, &edge, totals, ctx)?;
        }
    }
    Ok(())
}

impl Scratch {
    /// Finds the pairs at `depth` among the subgroups of the pairs above.
    fn pair_up(&mut self, depth: usize, ctx: Context) -> Result<()> {
        let (above, below) = self.partners.split_at_mut(depth);
        let partners = &mut below[0];
        partners.clear();
        let (parents, children) = self.explained.partitions.split_at_mut(depth);
        let background = &mut self.background.partitions[depth];

        for group in &mut children[0].groups {
            let parent = &parents[depth - 1].groups[group.parent];
            let earlier = &above[depth - 1][parent.partners.clone()];
            let start = partners.len();
            memory::reserve(partners, 3 * earlier.len())?;
            for &partner in earlier {
                for index in self.background.subgroups[partner as usize].clone() {
                    let candidate = &mut background.groups[index];
                    if group.fraction > 0.0 || candidate.fraction > 0.0 {
                        candidate.is_paired = true;
                        partners.push(index as u32);
                    }
                }
            }
            group.partners = start..partners.len();
            group.is_paired = !group.partners.is_empty();
        }

        let n_rows = children[0].rows.len() + background.rows.len();
        self.pacer.record(NODE_WORK * (1 + n_rows + partners.len()), ctx)
    }

    /// Numbers the distinct features on the `path`.
    fn number_players(&mut self, path: &[Edge]) -> Result<()> {
        self.players.clear();
        self.slots.clear();
        for edge in path {
            let player = match edge.previous {
                0 => {
                    memory::push(&mut self.slots, edge.slot)?;
                    self.slots.len() - 1
                }
                previous => self.players[previous - 1],
            };
            memory::push(&mut self.players, player)?;
        }
        Ok(())
    }

    /// Plays the game of each pair at the leaf below `edge`, and adds the values to the `totals`.
    fn play(
        &mut self,
        tree: SurveyedTree,
        edge: &Edge,
        totals: &mut Totals,
        ctx: Context,
    ) -> Result<()> {
        let n = self.slots.len();
        let background = &self.background.partitions[edge.depth].groups;
        memory::resize(&mut self.fractions, (1 + background.len()) * n, 0.0)?;
        memory::resize(&mut self.n_zeros, background.len(), None)?;
        let (ones, zeros) = self.fractions.split_at_mut(n);
        for (index, fractions) in zeros.chunks_exact_mut(n).enumerate() {
            if background[index].is_paired {
                self.background.read_fractions(index, &self.players, fractions);
                self.n_zeros[index] = count_zeros(fractions);
            }
        }

        let explained = &self.explained.partitions[edge.depth];
        for (index, group) in explained.groups.iter().enumerate().filter(|(_, g)| g.is_paired) {
            self.explained.read_fractions(index, &self.players, ones);
            let row = Pattern { fractions: ones, n_zeros: count_zeros(ones) };
            self.games.reset(n, totals.layout.has_interactions)?;
            for &partner in &self.partners[edge.depth][group.partners.clone()] {
                let partner = partner as usize;
                let fractions = &zeros[partner * n..][..n];
                let other = Pattern { fractions, n_zeros: self.n_zeros[partner] };
                self.games.add(row, other, background[partner].rows.len() as f64, tree.rule);
            }

            let rows = &explained.rows[group.rows.clone()];
            for (column, value) in edge.child.prediction() {
                let column = tree.member.column.unwrap_or(column as usize);
                credit(&self.games, &self.slots, tree.member.scale * value, column, rows, totals);
            }
            self.pacer.record((group.partners.len() + rows.len()) * n * n, ctx)?;
        }
        Ok(())
    }
}

/// Adds `scale` times the values of some `games` to one `column` of the totals of some `rows`.
fn credit(
    games: &Games,
    slots: &[usize],
    scale: f64,
    column: usize,
    rows: &[u32],
    totals: &mut Totals,
) {
    let mut add = |slot: usize, other: usize, value: f64| {
        if value != 0.0 {
            let totals = totals.of(column, slot, other);
            rows.iter().for_each(|&row| totals[row as usize] += scale * value);
        }
    };
    for (&slot, &value) in slots.iter().zip(&games.values) {
        add(slot, slot, value);
    }
    for (&slot, interactions) in slots.iter().zip(games.interactions.chunks_exact(slots.len())) {
        for (&other, &value) in slots.iter().zip(interactions) {
            add(slot, other, value);
        }
    }
}
