"""Which values, and which buffers, may still be used at each point of a function.

    value in facts[LiveValues, Point.after(op)]
    facts[LiveBuffers, Point.after(op)]  # for each live buffer, what keeps it live
    last_uses(facts, buffer)             # the ops at which it dies

Both are the classic backward analysis, on the control-flow graph of blocks and regions. A buffer is live while a value
that may point into it is, by the alias analysis for memrefs and by the flows for stream resources. A write is a use
too: this is about storage, and not about whether its contents are read. Each function is solved alone, so two arguments
count as two buffers, and what code out of sight can reach is live throughout. Device work counts where it is issued.
"""

from analyses.liveness._buffers import LiveBuffers
from analyses.liveness._last_uses import last_uses
from analyses.liveness._names import buffers_of
from analyses.liveness._values import LiveValues

__all__ = ["LiveBuffers", "LiveValues", "buffers_of", "last_uses"]
