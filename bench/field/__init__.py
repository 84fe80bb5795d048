"""The field: programs as users write them, in a folder for each suite, beside the PyTorch that they
would otherwise run."""

from . import peers_everyday, peers_kernelbench, peers_llm, peers_science, peers_spellings

PEERS = {
    **peers_kernelbench.PEERS,
    **peers_llm.PEERS,
    **peers_science.PEERS,
    **peers_everyday.PEERS,
    **peers_spellings.PEERS,
}
