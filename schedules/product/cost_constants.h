// The constants of a product's cost model, fitted to several thousand timed products on an H100 and an H200.
// tools/studies/refit_costs.cpp fits them again. A name ends with its unit; a factor or a share has none.
#pragma once

namespace tilewright::schedules {

struct ProductConstants {
  // Multiplying. A fragment is the 64-row operand of one instruction.
  double column_cycles = 0.5;  // Of an instruction, for each of its columns.
  double least_instruction_cycles = 7;
  double ampere_factor = 2;  // Of an instruction's time, on sm_80.
  double shared_bytes_per_cycle = 212;
  double fragment_scaling_cycles = 9;                  // Applying a scale or a zero point.
  double depth_major_fragment_conversion_cycles = 33;  // Of integers that are contiguous along k,
  double fragment_conversion_cycles = 13;              // and across it.
  double fragment_transposing_cycles = 6;              // Of bytes that stay bytes.
  double slice_wait_cycles = 14;
  double throttling_share = 0;          // By which the clock falls when all multiprocessors multiply.
  double conversion_wait_share = 0.1;   // Of the conversion's time, which a lone warpgroup waits as well,
  double serial_conversion_factor = 2;  // and this much more without `overlap`.

  // Fetching.
  double latency_factor = 1.35;  // Of the machine's, for a whole slice.
  double occupied_stages = 1.3;  // Of the ring: those that hide no latency.
  double bandwidth_factor = 1.09;
  double streamed_reread_factor = 1.5;  // Streaming blocks are at different k, so they share less through the cache.
  double short_run_share = 0.01;        // More time, for each further run of bytes that kLongRunBytes come in.
  double imbalance_share = 0.12;        // Of the last wave's idle time, during which memory idles too.
  double cache_bytes_per_us = 1e7;
  double processor_bytes_per_us = 1.5e5;

  // The copy engine.
  double box_cycles = 39;
  double line_cycles = 2.4;
  double zero_line_factor = 5;         // What a line past the end of a tensor that is shorter than its tile costs more,
  double overhanging_line_cycles = 0;  // and one in the last of several tiles.

  // Storing one result, by each route.
  double tma_result_us = 6e-5;
  double direct_result_us = 11e-5;
  double shared_result_us = 9e-5;
  double cluster_result_us = 17e-5;  // With the sum over the parts.
  // A deferred store exposes this much of a task's stores once, and this much for each task.
  double deferred_last_share = 0.75;
  double deferred_task_share = 0.3;
  // The above cover a scale or a bias. More idles the tensor cores, unless another block keeps them busy.
  double free_epilogue_instructions = 4;
  double shared_epilogue_share = 0.3;

  double turning_share = 0.05;  // Of the loop's time, where boxes are turned as they are stored.

  // Starting.
  double persistent_start_us = 0.3;
  double block_start_us = 0.6;   // For each block that follows another,
  double hidden_start_us = 0.3;  // less this for the first.
  double cluster_start_us = 0.27;
  double early_launch_us = 0.4;  // Gained where the next launch's blocks find room.

  // Bringing parts together.
  double workspace_launch_us = 1;
  double workspace_result_us = 1.27e-6;
  double streamed_start_us = 0.7;
  double handover_us = 0.12;
  double handover_result_us = 4e-5;

  // For each unit of `warm`, `lead` and `evict`, whose gains only timing shows.
  double skinny_hint_us = 0.01;
  double hint_share = 0.1;  // Of the loop's time, where the product is not skinny.
};

// Plain products with both sides over 64 are bound by the tensor cores or by their power. They are fitted apart, on an
// H200.
enum class ProductKind { General, Busy };

constexpr ProductConstants constants_for(ProductKind kind) {
  if (kind == ProductKind::General) return {};
  return {.column_cycles = 0.46,
          .shared_bytes_per_cycle = 230,
          .slice_wait_cycles = 9,
          .throttling_share = 0.3,
          .latency_factor = 1.26,
          .occupied_stages = 1.7,
          .cache_bytes_per_us = 2e7,
          .processor_bytes_per_us = 2e5,
          .box_cycles = 70,
          .line_cycles = 0.8,
          .zero_line_factor = 6.4,
          .overhanging_line_cycles = 1.5,
          .tma_result_us = 4.9e-5,
          .direct_result_us = 14e-5,
          .shared_result_us = 8.1e-5,
          .cluster_result_us = 14.5e-5,
          .deferred_last_share = 0.8,
          .deferred_task_share = 0.41,
          .free_epilogue_instructions = 2,
          .shared_epilogue_share = 0.6,
          .turning_share = 0.017,
          .block_start_us = 1.3,
          .hidden_start_us = 1,
          .workspace_launch_us = 0.8,
          .workspace_result_us = 1.6e-6,
          .handover_result_us = 6.6e-5};
}

}  // namespace tilewright::schedules
