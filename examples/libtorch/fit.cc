// Fits a small network with LibTorch, and prints the verdict and the weights' fingerprint.
#include <samebits/samebits.h>
#include <torch/types.h>

#include <iostream>

int main() try {
  samebits::enable({.seed = 1, .strict = true});

  const std::vector<torch::Tensor> weights = {torch::randn({300, 64}).div(16).requires_grad_(),
                                              torch::randn({64, 1}).div(8).requires_grad_()};
  for (int step = 0; step < 50; ++step) {
    const torch::Tensor x = torch::randn({512, 300});
    const torch::Tensor prediction = x.mm(weights[0]).tanh().mm(weights[1]);
    torch::mse_loss(prediction, x.narrow(1, 0, 1)).backward();
    const torch::NoGradGuard no_grad;
    for (const torch::Tensor& weight : weights) {
      weight.sub_(weight.grad(), 0.1);
      weight.grad().zero_();
    }
  }

  std::cout << to_string(samebits::status().verdict) << ' ' << samebits::fingerprint(weights)
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
