use crate::{Port, Program, Server, wait_until};

const SLOTS: usize = 16384;

/// Three primaries, each with a third of the slots.
pub struct Cluster {
    pub shards: [Server; 3],
    _buses: [Port; 3],
}

impl Cluster {
    pub fn start() -> Self {
        let buses = [(); 3].map(|()| Port::reserve());
        let shards = buses.each_ref().map(|bus| {
            Server::with(
                Program::Redis,
                &format!("cluster-enabled yes\ncluster-port {}", bus.number),
            )
        });
        for (index, shard) in shards.iter().enumerate() {
            let (first, last) = (index * SLOTS / 3, (index + 1) * SLOTS / 3 - 1);
            shard.run(&format!("CLUSTER ADDSLOTSRANGE {first} {last}"));
            shard.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
        }
        for (index, shard) in shards.iter().enumerate() {
            let next = (index + 1) % 3;
            shard.run(&format!(
                "CLUSTER MEET 127.0.0.1 {} {}",
                shards[next].port(),
                buses[next].number
            ));
        }
        let is_ready =
            |shard: &Server| shard.ask::<String>("CLUSTER INFO").contains("cluster_state:ok");
        wait_until("the Cluster has formed", || shards.iter().all(is_ready));
        Self { shards, _buses: buses }
    }

    /// Names one shard, so that the others must be discovered.
    pub fn url(&self) -> String {
        format!("redis+cluster://{}", self.shards[0].address())
    }

    /// Keeps the other shards serving however long one is down.
    pub fn outlast_a_shard(&self) {
        self.shards.iter().for_each(|it| it.run("CONFIG SET cluster-require-full-coverage no"));
    }

    fn slot(&self, key: &str) -> usize {
        self.shards[0].ask(&format!("CLUSTER KEYSLOT {key}"))
    }

    /// The shard that had this key's slot at the start.
    pub fn home(&self, key: &str) -> &Server {
        &self.shards[self.home_index(key)]
    }

    pub fn home_index(&self, key: &str) -> usize {
        let slot = self.slot(key);
        (1..3).filter(|index| slot >= index * SLOTS / 3).count()
    }

    /// Moves a key's slot from its home to the next shard, calling `between` after each of the
    /// three steps: the slot is opened, its keys have moved, and it has its new owner.
    pub fn migrate(&self, key: &str, mut between: impl FnMut()) {
        let (slot, home) = (self.slot(key), self.home_index(key));
        let [from, to, other] = [0, 1, 2].map(|step| &self.shards[(home + step) % 3]);
        let [from_id, to_id] = [from, to].map(|shard| shard.ask::<String>("CLUSTER MYID"));
        to.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
        from.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
        between();
        for key in from.ask::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 1000")) {
            from.run(&format!("MIGRATE 127.0.0.1 {} {key} 0 20000", to.port()));
        }
        between();
        for shard in [to, from, other] {
            shard.run(&format!("CLUSTER SETSLOT {slot} NODE {to_id}"));
        }
        between();
    }
}
