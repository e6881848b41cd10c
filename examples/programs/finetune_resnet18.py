"""Fine-tunes a timm ResNet-18 on digits, with torchvision's augmentation in loader workers."""

import timm
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

import torch

AUGMENT = v2.Compose(
    [
        v2.RandomResizedCrop(48, scale=(0.7, 1), antialias=True),
        v2.RandomRotation(10, v2.InterpolationMode.BILINEAR),
        v2.ColorJitter(0.3, 0.3, 0.3, 0.1),
        v2.TrivialAugmentWide(),
        v2.ToDtype(torch.float32, scale=True),
        v2.GaussianBlur(3),
        v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        v2.RandomErasing(),
    ]
)


class Digits(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self) -> None:
        digits = load_digits()
        self.images = torch.tensor(digits.images[:96], dtype=torch.uint8) * 15
        self.labels = digits.target[:96].tolist()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return AUGMENT(self.images[index].expand(3, 8, 8)), self.labels[index]


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, weight_decay=1e-4)
    for images, labels in DataLoader(Digits(), batch_size=16, shuffle=True, num_workers=2):
        loss = F.cross_entropy(model(images.to(device)), labels.to(device), label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print("result: loss", loss.item())


if __name__ == "__main__":
    main()
