// Attention and recurrent layers.
#include <algorithm>

#include "cases.h"
#include "composite/recurrent.h"
#include "spec/attention.h"

namespace samebits::test {
namespace {

struct Heads {
  int64_t samples, groups, heads;
};

// `lengths` are the numbers of queries and of keys.
void attend(Arena& arena, const Device& device, const Heads& counts, int64_t features,
            int64_t values, const Sizes& lengths) {
  const int64_t samples = counts.samples;
  const int64_t groups = counts.groups;
  const int64_t heads = counts.heads;
  const auto per_query = [&](int64_t width) {
    return arena.tensor({samples, heads, lengths[0], width}, adjacent_rows);
  };
  const auto per_key = [&](int64_t width) {
    return arena.tensor({samples, groups, lengths[1], width}, adjacent_rows);
  };
  const float keep = arena.one_in(3) ? 0.75F : 1;
  AttentionArgs<float> args{per_query(features),
                            per_key(features),
                            per_key(values),
                            {},
                            arena.one_in(2),
                            0.25F,
                            keep,
                            1 / keep,
                            arena.word(),
                            per_query(values),
                            per_query(2)};
  if (arena.one_in(2)) {
    const Output<float> bias = arena.tensor({samples, heads, lengths[0], lengths[1]}, any);
    for (int64_t i = 0; i < bias.layout.count(); ++i) {
      if (arena.one_in(5)) bias.data[bias.layout.offset(i)] = -kInfinity;
    }
    args.bias = bias;
  }
  device.run(args);
  device.run(AttentionGradientArgs<float>{
      args, per_query(values), per_query(features), per_key(features), per_key(values),
      arena.one_in(3) ? per_query(lengths[1]) : Output<float>()});
}

void attention(Arena& arena, const Device& device) {
  const int64_t samples = arena.size(2);
  const int64_t groups = arena.size(3);
  const int64_t heads = groups * arena.size(3);
  const int64_t features = arena.size(40);
  const int64_t values = arena.size(40);
  const Sizes lengths = arena.sizes(2, 500000 / (samples * heads * (features + values + 16)));
  attend(arena, device, {samples, groups, heads}, features, values, lengths);
}

// Blocks of queries that share several panels of keys or of features, or more than a chain of keys.
void blocked_attention(Arena& arena, const Device& device) {
  const bool wide = arena.one_in(2);
  const int64_t heads = arena.between(1, 2);
  const int64_t features = wide ? 16 * arena.between(4, 5) : arena.size(8);
  const int64_t values = wide ? arena.between(63, 66) : arena.size(8);
  const Sizes lengths{arena.between(49, wide ? 70 : 150),
                      wide ? arena.between(60, 80) : arena.between(250, 330)};
  attend(arena, device, {1, 1, heads}, features, values, lengths);
}

// Each query sees a window of the keys, some see none, and heads may share the bias.
template <class T>
void invariant_attention(Arena& arena, const Device& device) {
  const bool is_long = arena.one_in(2);
  const Sizes counts{arena.size(is_long ? 1 : 2), arena.size(2), arena.size(2)};
  const int64_t heads = counts[1] * counts[2];
  const Sizes lengths = is_long ? Sizes{arena.size(300), arena.between(200, 400)}
                                : Sizes{arena.size(70), arena.size(150)};
  const Sizes widths{arena.size(is_long ? 4 : 20), arena.size(is_long ? 4 : 20)};
  const auto per_query = [&](int64_t width) {
    return arena.tensor<T>({counts[0], heads, lengths[0], width}, adjacent_rows);
  };
  const auto per_key = [&](int64_t width) {
    return arena.tensor<T>({counts[0], counts[1], lengths[1], width}, adjacent_rows);
  };
  const float keep = arena.one_in(4) ? 0.75F : 1;
  AttentionArgs<T> args{per_query(widths[0]),
                        per_key(widths[0]),
                        per_key(widths[1]),
                        {},
                        arena.one_in(3),
                        0.25F,
                        keep,
                        1 / keep,
                        arena.word(),
                        per_query(widths[1]),
                        per_query(2),
                        AttentionOrder::ignores_zeros,
                        -65504};
  if (!arena.one_in(4)) {
    const auto layout = arena.one_in(4) ? any : adjacent_rows;
    Output<T> bias =
        arena.tensor<T>({counts[0], arena.one_in(2) ? 1 : heads, lengths[0], lengths[1]}, layout);
    const Sizes window{arena.between(-80, lengths[1]), arena.between(1, lengths[1])};
    for (int64_t i = 0; i < bias.layout.count(); ++i) {
      const int64_t place = i % lengths[1] - i / lengths[1] % lengths[0] - window[0];
      if (place < 0 || place >= window[1]) bias.data[bias.layout.offset(i)] = args.exclusion_limit;
    }
    if (bias.size(1) == 1) bias.layout[1] = {heads, 0};
    args.bias = bias;
  }
  device.run(args);
  device.run(AttentionGradientArgs<T>{args, per_query(widths[1]), per_query(widths[0]),
                                      per_key(widths[0]), per_key(widths[1]),
                                      arena.one_in(3) ? per_query(lengths[1]) : Output<T>()});
}

template <class T>
void recur_with(Arena& arena, const Device& device, int64_t units) {
  Sizes batch_sizes{arena.size(std::min<int64_t>(20, 400 / units))};
  int64_t rows = batch_sizes[0];
  for (int64_t steps = arena.size(5); steps > 1; --steps) {
    batch_sizes.push_back(arena.one_in(2) ? batch_sizes.back() : arena.size(batch_sizes.back()));
    rows += batch_sizes.back();
  }
  const auto matrix = [&](int64_t m, int64_t n) { return arena.tensor<T>({m, n}, contiguous); };
  const auto state = [&] {
    return composite::RecurrentState<T>{matrix(batch_sizes[0], units),
                                        matrix(batch_sizes[0], units)};
  };
  composite::RecurrentLayer<T> layer{arena.one_in(2), arena.one_in(2), batch_sizes, {}};
  const int64_t width = layer.gates() * units;
  layer.weight = matrix(width, units);
  const T* bias = arena.one_in(3) ? nullptr : arena.array<T>(width);
  const Input<T> gates = matrix(rows, width);
  const Output<T> out = matrix(rows, units);
  const Output<T> saved = matrix(rows, layer.saved_values() * units);
  composite::recur(device, layer, bias, gates, state(), out, saved);
  const Input<T> d_out = matrix(rows, units);
  composite::recur_backward(
      device, layer, saved, d_out,
      {state(), matrix(rows, width), matrix(width, units), arena.array<T>(width)});
}

template <class T>
void recurrent(Arena& arena, const Device& device) {
  recur_with<T>(arena, device, arena.size(70));
}

void recurrent_in_panels(Arena& arena, const Device& device) {
  recur_with<float>(arena, device, 64 * arena.between(2, 3));
}

}  // namespace

std::vector<Family> sequence_families() {
  return {
      {"attention", attention, 150},
      {"blocked_attention", blocked_attention, 12},
      {"invariant_attention", invariant_attention<float>, 60},
      {"invariant_attention_float64", invariant_attention<double>, 16},
      {"recurrent", recurrent<float>, 60},
      {"recurrent_in_panels", recurrent_in_panels, 12},
      {"recurrent_float64", recurrent<double>, 15},
  };
}

}  // namespace samebits::test
