import subprocess
import sys

import pytest
from support import ROOT, configure

from recbole_conf import UserError
from recbole_conf.cli import main
from recbole_conf.config.files import PROPERTIES, read_defaults
from recbole_conf.config.sections import GENERAL_KEYS
from recbole_conf.config.sources import parse_flags
from recbole_conf.model.table import lookup, spec
from recbole_conf.model.table.models import MODELS, SEQUENTIAL
from recbole_conf.runs.configure import resolve


def from_flags(*arguments):
    return resolve(*parse_flags(["--model=UAMF", "--dataset=x", *arguments])).settings.flat()


def test_flags_win_over_the_dictionary_over_later_files_over_earlier_ones(tmp_path):
    (tmp_path / "a.yaml").write_text("epochs: 1\nseed: 1\ntopk: [1, 10]\nlearning_rate: 1e-4\nmodel: BPR")
    (tmp_path / "b.yaml").write_text("epochs: 2\nseed: 2\ntopk: [2, 10]")
    files = [tmp_path / "a.yaml", tmp_path / "b.yaml"]
    values = resolve(files, {"epochs": 3, "seed": 3, "dataset": "x"}, {"epochs": "4"}).settings.flat()
    assert [values[key] for key in ("epochs", "seed", "topk", "learning_rate")] == [4, 3, [2, 10], 1e-4]


def test_nested_keys_merge_but_a_split_replaces_the_other_kind():
    values = from_flags(
        "--eval_args.order", "TO", "--eval_args.split.LS=test_only", "--eval_args.mode.test=uni5"
    )
    assert values["eval_args"] == {
        "split": {"LS": "test_only"},
        "order": "TO",
        "group_by": "user",
        "mode": {"valid": "full", "test": "uni5"},
    }


def test_recboles_spellings_of_values():
    values = from_flags(
        "--eval_args={'split':{'RS':[7,1,2]},'mode':'pop9'}",
        "--topk=5,10",
        "--use_gpu=false",
        "--user_inter_num_interval=[5,inf)",
        "--clip_grad_norm=None",
        "--threshold=",
    )
    assert values["eval_args"]["split"] == {"RS": [7, 1, 2]}
    assert (values["topk"], values["use_gpu"], values["clip_grad_norm"]) == ([5, 10], False, None)
    assert values["user_inter_num_interval"] == "[5,inf)"


@pytest.mark.parametrize("text", ["2024-10-10", "007", "1+1", "__import__('os').mkdir('made')"])
def test_text_is_never_evaluated(text, tmp_path):
    (tmp_path / "a.yaml").write_text(f"checkpoint_dir: {text}")
    assert from_flags(f"--output_dir={text}")["output_dir"] == text
    assert from_flags(f"--config_files={tmp_path / 'a.yaml'}")["checkpoint_dir"] == text


def test_the_library_does_not_read_the_command_line(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["program", "--epochs=7"])
    assert configure("x", epochs=2)["epochs"] == 2


def test_use_gpu_false_chooses_the_cpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    assert [configure("x", use_gpu=wanted)["device"].type for wanted in (True, False)] == ["cuda", "cpu"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--epohcs=3", "'epochs'"),
        ("--embeding_size=3", "'embedding_size'"),
        ("--eval_args.ordr=TO", "'order'"),
        ("--model=UAFM", "'UAMF'"),
        ("--model=DeepFM", "context-aware"),
        ("--metrics=[NDGC]", "'ndcg'"),
        ("--dataset=ml-1000k", "'ml-100k'"),
        ("--valid_metric=NDCG@20", "'NDCG@10'"),
        ("--valid_metric=NDCG", "'NDCG@10'"),
        ("--learner=adm", "'adam'"),
        ("--epochs=0", "at least 1"),
        ("--epochs=True", "whole number"),
        ("--learning_rate=.nan", "finite"),
        ("--eval_args.split.RS=[0,1,1]", "training share"),
        ("--eval_args.mode=uni", "uniN"),
        ("--item_inter_num_interval=[9,2]", "interval"),
        ("--model=NeuMF --dropout_prob=1.5", "less than 1"),
        ("--model=NAIS --pretrain_path=x.pth", "unpickle"),
        ("--config_files=none.yaml", "none.yaml"),
        ("--load_col.item=[a,~]", "load_col.item must"),
        ("--epochs", "needs a value"),
        ("--seed=1 --seed=2", "twice"),
    ],
)
def test_a_mistake_exits_with_2_and_names_the_remedy(flags, expected, capsys, tmp_path):
    base = [flag for flag in ("--model=UAMF", "--dataset=ml-100k") if flag.split("=")[0] not in flags]
    assert main(["run", *base, *flags.split()]) == 2
    assert expected in capsys.readouterr().err
    assert not list((tmp_path / "work").iterdir())


def test_another_models_key_is_ignored_with_a_warning(caplog):
    assert "n_factors" not in from_flags("--n_factors=2")
    assert "UAMF has no setting n_factors" in caplog.text


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setattr(spec, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="pip install faiss-cpu"):
        configure("x", model="NCL")


@pytest.mark.parametrize("name", ["UA-MF", "uamf", "ua_mf"])
def test_model_names_match_whatever_their_case_and_hyphens(name):
    assert lookup.find(name).name == "UAMF"


def test_every_general_setting_has_a_default():
    assert read_defaults(PROPERTIES, "overall").keys() == set(GENERAL_KEYS)


@pytest.mark.parametrize("name", [name for name, row in MODELS.items() if row.origin == "ours"])
def test_our_models_declare_each_setting_and_give_it_a_default(name):
    entry = lookup.find(name)
    inherited = entry.backbone.defaults() if entry.backbone else {}
    of_family = SEQUENTIAL.defaults() if entry.abilities.is_sequential else {}
    assert entry.defaults().keys() - {*GENERAL_KEYS, *inherited, *of_family} == set(
        entry.section({}).accepted()
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("run --help", "--eval_args"),
        ("models", "LightGCN"),
        ("--help", "recommend"),
        ("predict -h", "--pairs"),
    ],
)
def test_help_does_not_import_torch(arguments, expected):
    code = (
        f"import sys, recbole_conf.cli as c; c.main({arguments.split()}); assert 'torch' not in sys.modules"
    )
    assert expected in subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)


@pytest.mark.parametrize(
    ("flag", "meant"), [("--epoch=3", "epochs"), ("--embeding_size=8", "embedding_size")]
)
def test_a_misspelt_flag_is_refused_before_the_data_is_read(tmp_path, capsys, flag, meant):
    (tmp_path / "empty.csv").touch()
    assert main(["run", "--model=UAMF", f"--dataset={tmp_path / 'empty.csv'}", flag]) == 2
    assert f"Did you mean '{meant}'" in capsys.readouterr().err


def test_a_given_batch_size_is_not_grown():
    resolved = resolve([], {"model": "UAMF", "dataset": "ml-100k"}).settings
    changed = resolve([], resolved.to_repeat(), {"train_batch_size": 64}).settings
    assert (resolved.training.max_steps, changed.training.max_steps) == (256, None)
