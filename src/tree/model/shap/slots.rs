//! Which player of the game each feature belongs to, and a compact numbering of those in use.
//!
//! As a rule each feature is a player. Features that were made from one column, as a one-hot
//! encoder makes them, are known or unknown together, and so are one player. The kernels then treat
//! all their splits as they treat repeated splits on one feature.

use crate::error::{require, require_size};
use crate::tree::model::split::Split;
use crate::tree::model::tree::Tree;
use crate::{Result, memory};

/// Stands for the slot or the input of a feature that no tree splits on.
pub const UNUSED: u32 = u32::MAX;

/// Features that play together.
#[derive(Debug, Clone, Copy)]
pub struct Players<'a> {
    /// The player of each feature.
    pub of_feature: &'a [usize],
    /// The number of players, some of whom may have no feature.
    pub count: usize,
}

/// The players and the features that some tree splits on, each numbered from zero. Such a player's
/// number is its *slot*, and such a feature's number is its *input*.
#[derive(Debug, Clone)]
pub struct Slots {
    /// The player of each slot, in increasing order.
    pub players: Vec<usize>,
    pub n_players: usize,
    /// The slot of each feature.
    pub of_feature: Vec<u32>,
    /// The input of each feature.
    pub inputs: Vec<u32>,
    pub n_inputs: usize,
}

impl Slots {
    /// Without `players`, each feature is one.
    pub fn new<'a>(
        trees: impl Iterator<Item = &'a Tree>,
        n_features: usize,
        players: Option<Players>,
    ) -> Result<Self> {
        if let Some(Players { of_feature, count }) = players {
            require_size("the number of features with a player", of_feature.len(), n_features)?;
            let last = of_feature.iter().copied().max().unwrap_or(0);
            require(last < count, "a player", "below the number of players", last)?;
        }
        let n_players = players.map_or(n_features, |players| players.count);
        let player_of = |feature: usize| players.map_or(feature, |all| all.of_feature[feature]);

        let mut is_read = memory::filled(false, n_features)?;
        for node in trees.flat_map(Tree::nodes) {
            // A branch on leaves would be unpredictable, so a leaf writes too, and changes nothing.
            let is_split = !node.is_leaf();
            is_read[node.stored().feature as usize * usize::from(is_split)] |= is_split;
        }
        let mut is_playing = memory::filled(false, n_players)?;
        for feature in (0..n_features).filter(|&feature| is_read[feature]) {
            is_playing[player_of(feature)] = true;
        }

        let slots = ranks(&is_playing)?;
        Ok(Self {
            players: memory::collect((0..n_players).filter(|&player| is_playing[player]))?,
            n_players,
            of_feature: memory::collect((0..n_features).map(|feature| slots[player_of(feature)]))?,
            inputs: ranks(&is_read)?,
            n_inputs: is_read.iter().filter(|&&is_read| is_read).count(),
        })
    }

    pub fn len(&self) -> usize {
        self.players.len()
    }

    /// The input that `split` compares.
    #[inline(always)]
    pub fn input_of(&self, split: Split) -> usize {
        self.inputs[split.feature()] as usize
    }
}

/// For each entry that is true, the number of true ones before it.
fn ranks(is_used: &[bool]) -> Result<Vec<u32>> {
    let mut ranks = memory::filled(UNUSED, is_used.len())?;
    for (rank, index) in (0..is_used.len()).filter(|&index| is_used[index]).enumerate() {
        ranks[index] = rank as u32;
    }
    Ok(ranks)
}
