"""Ordinary small jobs, with their frameworks' default settings.

A load is a function that sets a job up and returns its step.
"""


def resnet_step():
    import torch
    import torchvision

    model = torchvision.models.resnet18(num_classes=10).cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def step(images, labels):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


def training():
    """ResNet-18 on batches of 128 small images, which reads its loss at each step."""
    import torch

    step = resnet_step()
    images = torch.randn(128, 3, 32, 32, device="cuda")
    labels = torch.randint(10, (128,), device="cuda")
    return lambda: step(images, labels)


def data_loader():
    """The same training, fed through pinned memory by a DataLoader with two workers."""
    import torch

    class Images(torch.utils.data.Dataset):
        pixels = torch.randint(256, (4096, 3, 40, 40), dtype=torch.uint8)

        def __len__(self):
            return 1_000_000

        def __getitem__(self, index):
            corner = index % 8
            crop = self.pixels[index % 4096, :, corner : corner + 32, corner : corner + 32]
            return crop.flip(2) / 255, index % 10

    step = resnet_step()
    batches = iter(torch.utils.data.DataLoader(Images(), 128, num_workers=2, pin_memory=True))
    return lambda: step(*(part.cuda(non_blocking=True) for part in next(batches)))


def generation():
    """Eager generation by a Llama of a billion random weights."""
    import torch
    import transformers

    shape = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        pad_token_id=0,
    )
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(shape, dtype=torch.bfloat16).eval()
    prompt = torch.randint(3, 1000, (1, 32), device="cuda")
    return lambda: model.generate(prompt, min_new_tokens=6, max_new_tokens=6).cpu()


def fine_tuning():
    """BERT-base as a classifier, with AdamW and mixed precision, on 8 texts of 128 tokens."""
    import torch
    import transformers

    with torch.device("cuda"):
        model = transformers.BertForSequenceClassification(transformers.BertConfig())
    optimiser = torch.optim.AdamW(model.parameters(), lr=2e-5)
    tokens = torch.randint(1, 1000, (8, 128), device="cuda")
    labels = torch.randint(2, (8,), device="cuda")

    def step():
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(tokens, labels=labels).loss
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


def jax_eager():
    """A chain of small layers in JAX with no jit, whose result is read at each step."""
    import jax

    weights = jax.random.normal(jax.random.key(0), (512, 512)) / 23
    batch = jax.random.normal(jax.random.key(1), (256, 512))

    def step():
        values = batch
        for _ in range(50):
            values = jax.numpy.tanh(values @ weights) + batch
        return float(values.mean())

    return step


def matmuls(size, count):
    import torch

    left = torch.randn(size, size, device="cuda", dtype=torch.bfloat16)
    product = torch.empty_like(left)

    def step():
        for _ in range(count):
            torch.matmul(left, left, out=product)
        torch.cuda.synchronize()

    return step


def replayed_decoder(width, layers, batch, replays):
    """One token of a small decoder, as a model server replays it from a graph."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(width, 16, 4 * width, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, layers).cuda().bfloat16().eval()
    tokens = torch.randn(batch, 1, width, device="cuda", dtype=torch.bfloat16)
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(tokens)
        with torch.cuda.graph(graph):
            output = model(tokens)

    # The graph holds only the addresses of these.
    def step(kept=(model, tokens, output)):
        for _ in range(replays):
            graph.replay()
        torch.cuda.synchronize()

    return step


LOADS = {
    "training": training,
    "generation": generation,
    "fine-tuning": fine_tuning,
    "jax-eager": jax_eager,
    "data-loader": data_loader,
    "matmul": lambda: matmuls(8192, 5),
    "short-steps": lambda: matmuls(4096, 10),
    "decoder": lambda: replayed_decoder(1024, 24, 8, 8),
    "request": lambda: replayed_decoder(1024, 36, 8, 1),
}
