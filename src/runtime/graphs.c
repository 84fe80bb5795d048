// Each graph holds a CUDA user object, whose destructor lowers the count. A destructor may not call
// the driver, so the freeing itself is left to a later call of the library.
#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/graphs.h"

hier_status graphs_find_capture(CUstream stream, Capture *capture) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = NULL;
  *capture = (Capture){0};
  // The legacy stream cannot be captured, so runs on it are spared the question.
  if (!stream || stream == CU_STREAM_LEGACY) return HIER_OK;
  TRY(DRIVER(StreamGetCaptureInfo, stream, &state, &id, &graph, NULL, NULL));
  if (state != CU_STREAM_CAPTURE_STATUS_NONE) capture->id = id + 1;
  if (state == CU_STREAM_CAPTURE_STATUS_ACTIVE) capture->graph = graph;
  return HIER_OK;
}

static void CUDA_CB note_destruction(void *count) { ((GraphCount *)count)->alive--; }

// If the driver fails here, the graph counts as alive for good, which is safe.
void graphs_add(GraphCount *count, Capture capture) {
  if (!capture.graph || count->latest_capture == capture.id) return;
  count->latest_capture = capture.id;
  count->alive++;
  CUuserObject object = NULL;
  if (driver()->UserObjectCreate(&object, count, note_destruction, 1,
                                 CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) == CUDA_SUCCESS)
    driver()->GraphRetainUserObject(capture.graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
}

#endif
